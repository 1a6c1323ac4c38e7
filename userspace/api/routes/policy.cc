#include <algorithm>
#include <boost/json/serialize.hpp>
#include <set>

#include "api/routes/fleet.h"
#include "api/views.h"
#include "base/text.h"
#include "policy/diff.h"
#include "policy/place_algebra.h"

namespace capfence {
namespace {

namespace json = boost::json;

std::map<EpochNumber, size_t> CountSandboxes(const Graph& graph) {
  std::map<EpochNumber, size_t> counts;
  for (const auto& [id, sandbox] : graph.sandboxes()) {
    counts[sandbox.epoch] += sandbox.destroyed() ? 0 : 1;
  }
  return counts;
}

json::object Summary(const Graph& graph, EpochNumber number, size_t sandboxes) {
  return {{"epoch", number},
          {"published_at", graph.epochs().all().at(number).published_at},
          {"latest", number == graph.epochs().Latest().number},
          {"sandboxes", sandboxes}};
}

json::object StaleByGroup(const Epochs& epochs, EpochNumber number) {
  std::set<std::string> groups = {std::string(kOtherGroups)};
  for (std::string& name : epochs.GroupsSince(number)) groups.insert(std::move(name));
  json::object stale;
  for (const std::string& group : groups)
    stale[group] = ViewOf(NamesOf(epochs.Stale(number, group)));
  return stale;
}

Reply ListEpochs(Call& call) {
  CF_TRY(call.fields.Finish());
  auto counts = CountSandboxes(call.graph);
  json::array epochs;
  for (const auto& [number, epoch] : call.graph.epochs().all()) {
    epochs.push_back(Summary(call.graph, number, counts[number]));
  }
  return json::object{{"epochs", std::move(epochs)}};
}

Reply GetEpoch(Call& call) {
  CF_TRY(call.fields.Finish());
  const Epochs& epochs = call.graph.epochs();
  const auto number =
      call.subject == "latest" ? epochs.Latest().number : ParseUnsigned(call.subject);
  if (!number) return Fail(Code::kBadRequest, "{} is not an epoch number", Quote(call.subject));
  CF_ASSIGN(const Epoch* epoch, epochs.Find(*number));
  json::object view = Summary(call.graph, *number, CountSandboxes(call.graph)[*number]);
  view["stale"] = StaleByGroup(epochs, *number);
  view["text"] = epoch->text;
  return view;
}

PolicyFile ReadPolicyFile(Fields& fields) {
  return {fields.Text("file").value_or("policy"), fields.Required("text")};
}

json::object Published(const Change& change) {
  return {{"epoch", change.published->number},
          {"fence", change.fence},
          {"moved", change.sandboxes.size()}};
}

Reply PostEpoch(Call& call) {
  PolicyFile file = ReadPolicyFile(call.fields);
  const Publication request{call.fields.Number("epoch"), call.fields.Number("if_epoch"),
                            call.fields.Flag("apply"), call.fields.Flag("force")};
  const bool keep_filters = call.fields.Flag("keep_filters");
  CF_TRY(call.fields.Finish());
  if (call.fleet != nullptr) return PublishToFleet(call, std::move(file), request, keep_filters);
  return Commit(call, Published, [&] {
    return call.controller.PublishPolicy(std::move(file), request, keep_filters);
  });
}

json::object RuleView(const ClassRule& rule) {
  return {{"allowed", rule.allowed},
          {"allow", ViewOf(FormatScopes(rule.scopes.allow))},
          {"deny", ViewOf(FormatScopes(rule.scopes.exclude))},
          {"requires", ViewOf(NamesOf(rule.prerequisites))}};
}

// The parts of a scope set that another lacks. One ScopeSet cannot say that.
std::vector<ScopeSet> Without(Class cls, const ScopeSet& had, const ScopeSet& allowed) {
  if (IsEmpty(Intersect(had, allowed))) return {had};
  ScopeSet outside = had;
  outside.exclude.insert(outside.exclude.end(), allowed.allow.begin(), allowed.allow.end());
  const bool has_paths = HasPaths(had.allow);
  ScopeSet denied;
  ScopeSet names;
  for (const Scope& scope : allowed.exclude) {
    if (!std::holds_alternative<NameScope>(scope)) {
      denied.allow.push_back(scope);
    } else if (has_paths && std::ranges::count(had.exclude, scope) == 0) {
      names.allow.push_back(scope);
    }
  }
  return {Intersect(outside, Everything(cls)), Intersect(had, denied), names};
}

json::array PartsView(const std::vector<ScopeSet>& parts) {
  constexpr size_t kMostScopes = 16;
  const auto first = [&](std::span<const Scope> scopes) {
    return ViewOf(FormatScopes(scopes.first(std::min(scopes.size(), kMostScopes))));
  };
  json::array views;
  for (const ScopeSet& part : parts) {
    json::array scopes = first(part.allow);
    if (scopes.empty()) continue;
    views.push_back(
        json::object{{"scopes", std::move(scopes)},
                     {"except", first(part.exclude)},
                     {"cut", std::max(part.allow.size(), part.exclude.size()) > kMostScopes}});
  }
  return views;
}

// What moving every sandbox to a policy would take from live capabilities. Suspension is ignored,
// since it ends.
class Losses {
 public:
  Losses(const Graph& graph, const Policy& policy) : graph_(&graph), policy_(&policy) {
    for (const auto& [id, sandbox] : graph.sandboxes()) {
      if (!sandbox.destroyed()) Visit(sandbox);
    }
  }

  void AddTo(json::object& diff) const {
    diff["losses"] = listed_;
    diff["losses_cut"] = listed_.size() < capabilities_;
    diff["losing_capabilities"] = capabilities_;
    diff["losing_sandboxes"] = sandboxes_;
  }

 private:
  static constexpr size_t kMostListed = 200;
  static constexpr size_t kMostBytes = size_t{256} << 10;

  struct Effect {
    bool had = false;
    bool keeps_some = false;
    bool keeps_all = false;
  };

  // A fleet holds the same scopes many times over, and a ceiling can have thousands.
  Effect EffectOn(const ScopeSet& scopes, const ClassRule& before, const ClassRule& after) {
    const auto [known, is_new] =
        effects_.try_emplace({&before, &after, scopes.allow, scopes.exclude});
    if (is_new) {
      const ScopeSet had = before.Within(scopes);
      known->second = {!IsEmpty(had), after.AllowsSome(scopes), Covers(after.Near(had.allow), had)};
    }
    return known->second;
  }

  std::vector<const Capability*> LiveOf(const Sandbox& sandbox) const {
    std::vector<const Capability*> held = graph_->HeldBy(sandbox.id);
    std::erase_if(held,
                  [&](const Capability* one) { return one->revoked() || one->expired(now_); });
    std::ranges::sort(held, {}, [](const Capability* one) {
      return std::tie(one->created_at, one->cls, one->id);
    });
    return held;
  }

  void Visit(const Sandbox& sandbox) {
    const EffectivePolicy effective = EffectivePolicyOf(*graph_, sandbox);
    const Ceiling& before = *effective.ceiling;
    const Ceiling& after = policy_->CeilingFor(sandbox.group);
    std::vector<std::pair<const Capability*, Effect>> held;
    ClassSet usable;
    for (const Capability* capability : LiveOf(sandbox)) {
      const Class cls = capability->cls;
      held.emplace_back(capability, EffectOn(capability->scopes, before[cls], after[cls]));
      if (held.back().second.keeps_some) usable.set(IndexOf(cls));
    }
    const size_t earlier = capabilities_;
    for (const auto& [capability, effect] : held) {
      const Class cls = capability->cls;
      const bool works =
          effect.had && !effective.stale[IndexOf(cls)] && effective.PrerequisitesUntil(cls) > now_;
      const ClassSet missing = effect.keeps_some ? after[cls].prerequisites & ~usable : ClassSet();
      if (!works || (effect.keeps_all && missing.none())) continue;
      if (listed_.size() == capabilities_++) List(sandbox, *capability, effective, missing);
    }
    if (capabilities_ > earlier) ++sandboxes_;
  }

  void List(const Sandbox& holder, const Capability& capability, const EffectivePolicy& effective,
            ClassSet missing) {
    if (listed_.size() == kMostListed || bytes_ > kMostBytes) return;
    const ScopeSet had = effective.Usable(capability.cls, capability.scopes);
    const ScopeSet kept =
        missing.any() ? ScopeSet() : policy_->CeilingFor(holder.group)[capability.cls].scopes;
    listed_.push_back(
        json::object{{"capability", FormatCapabilityId(capability.id)},
                     {"holder", holder.name},
                     {"group", holder.group},
                     {"class", NameOf(capability.cls)},
                     {"base", capability.from_base},
                     {"reason", missing.any() ? "prerequisite_missing" : "out_of_policy"},
                     {"missing", ViewOf(NamesOf(missing))},
                     {"whole", IsEmpty(Intersect(had, kept))},
                     {"loses", PartsView(Without(capability.cls, had, kept))}});
    bytes_ += json::serialize(listed_.back()).size();
  }

  const Graph* graph_;
  const Policy* policy_;
  BootTime now_ = BootNow();
  std::map<std::tuple<const ClassRule*, const ClassRule*, std::vector<Scope>, std::vector<Scope>>,
           Effect>
      effects_;
  json::array listed_;
  size_t bytes_ = 0;
  size_t capabilities_ = 0;
  size_t sandboxes_ = 0;
};

json::array ClassesView(const Graph& graph, const Policy& before, const Policy& after,
                        const std::vector<ClassChange>& changes) {
  std::map<std::string_view, size_t> members;
  for (const auto& [id, sandbox] : graph.sandboxes()) {
    const std::string_view group = sandbox.group;
    const bool named = before.groups.contains(group) || after.groups.contains(group);
    if (!sandbox.destroyed()) ++members[named ? group : kOtherGroups];
  }
  json::array classes;
  for (const ClassChange& change : changes) {
    classes.push_back(json::object{
        {"group", change.group},
        {"class", NameOf(change.cls)},
        {"narrows", change.narrows},
        {"widens", change.widens},
        {"sandboxes", members[change.group]},
        {"before", RuleView(change.before)},
        {"after", RuleView(change.after)},
        {"loses", PartsView(Without(change.cls, change.before.scopes, change.after.scopes))}});
  }
  return classes;
}

Reply PostDiff(Call& call) {
  PolicyFile file = ReadPolicyFile(call.fields);
  const auto number = call.fields.Number("epoch").value_or(call.graph.epochs().Latest().number);
  CF_TRY(call.fields.Finish());
  CF_ASSIGN(const Epoch after, call.controller.ReadPolicy(std::move(file)));
  CF_ASSIGN(const Epoch* before, call.graph.epochs().Find(number));
  const PolicyDiff diff = Diff(before->policy, after.policy);
  json::object view = {
      {"epoch", number},
      {"classes", ClassesView(call.graph, before->policy, after.policy, diff.classes)},
      {"syscalls_added", ViewOf(diff.syscalls_added)},
      {"syscalls_removed", ViewOf(diff.syscalls_removed)},
      {"profiles_changed", ViewOf(diff.profiles_changed)},
      {"stale_sandboxes", ViewOf(WouldGoStale(call.graph, after.policy))}};
  Losses(call.graph, after.policy).AddTo(view);
  return view;
}

}  // namespace

std::span<const Route> EpochRoutes() {
  static constexpr auto kRoutes = std::to_array<Route>({
      {"GET", "/v1/epochs", ListEpochs},
      {"POST", "/v1/epochs", PostEpoch},
      {"GET", "/v1/epochs/{}", GetEpoch},
      {"POST", "/v1/policy/diff", PostDiff},
  });
  return kRoutes;
}

}  // namespace capfence
