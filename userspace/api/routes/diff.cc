// What a policy would change, and who would lose what.
#include "policy/diff.h"

#include <algorithm>
#include <boost/json/serialize.hpp>

#include "api/route.h"
#include "policy/scope_set.h"
#include "protocol/policy.h"

namespace capfence {
namespace {

protocol::Rule RuleView(const ClassRule& rule) {
  return {rule.allowed, FormatScopes(rule.scopes.allow), FormatScopes(rule.scopes.exclude),
          NamesOf(rule.prerequisites)};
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

std::vector<protocol::Part> PartsView(const std::vector<ScopeSet>& parts) {
  constexpr size_t kMostScopes = 16;
  const auto first = [&](std::span<const Scope> scopes) {
    return FormatScopes(scopes.first(std::min(scopes.size(), kMostScopes)));
  };
  std::vector<protocol::Part> views;
  for (const ScopeSet& part : parts) {
    protocol::Part view{first(part.allow), first(part.exclude),
                        std::max(part.allow.size(), part.exclude.size()) > kMostScopes};
    if (!view.scopes.empty()) views.push_back(std::move(view));
  }
  return views;
}

// What moving every sandbox to a policy would take from live capabilities. Suspension is ignored,
// since it ends.
class Losses {
 public:
  Losses(const Graph& graph, const Policy& policy) : graph_(&graph), policy_(&policy) {
    for (const Sandbox* sandbox : graph.LiveSandboxes()) Visit(*sandbox);
  }

  void AddTo(protocol::Diff& diff) const {
    diff.losses = listed_;
    diff.losses_cut = listed_.size() < capabilities_;
    diff.losing_capabilities = capabilities_;
    diff.losing_sandboxes = sandboxes_;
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
    listed_.push_back({.capability = FormatCapabilityId(capability.id),
                       .holder = holder.name,
                       .group = holder.group,
                       .cls = std::string(NameOf(capability.cls)),
                       .base = capability.from_base,
                       .reason = missing.any() ? "prerequisite_missing" : "out_of_policy",
                       .missing = NamesOf(missing),
                       .whole = IsEmpty(Intersect(had, kept)),
                       .loses = PartsView(Without(capability.cls, had, kept))});
    bytes_ += boost::json::serialize(protocol::ToJson(listed_.back())).size();
  }

  const Graph* graph_;
  const Policy* policy_;
  BootTime now_ = BootNow();
  std::map<std::tuple<const ClassRule*, const ClassRule*, std::vector<Scope>, std::vector<Scope>>,
           Effect>
      effects_;
  std::vector<protocol::Loss> listed_;
  size_t bytes_ = 0;
  size_t capabilities_ = 0;
  size_t sandboxes_ = 0;
};

std::vector<protocol::ClassChange> ClassesView(const Graph& graph, const Policy& before,
                                               const Policy& after,
                                               const std::vector<ClassChange>& changes) {
  std::map<std::string_view, size_t> members;
  for (const auto& [id, sandbox] : graph.sandboxes()) {
    const std::string_view group = sandbox.group;
    const bool named = before.groups.contains(group) || after.groups.contains(group);
    if (!sandbox.destroyed()) ++members[named ? group : kOtherGroups];
  }
  std::vector<protocol::ClassChange> classes;
  classes.reserve(changes.size());
  for (const ClassChange& change : changes) {
    classes.push_back({change.group, std::string(NameOf(change.cls)), change.narrows, change.widens,
                       members[change.group], RuleView(change.before), RuleView(change.after),
                       PartsView(Without(change.cls, change.before.scopes, change.after.scopes))});
  }
  return classes;
}

Reply<protocol::Diff> ComparePolicy(const Call& call, const protocol::DiffRequest& request) {
  const EpochNumber number = request.epoch.value_or(call.graph.epochs().Latest().number);
  CF_ASSIGN(const Epoch after,
            call.controller.policy.Read({request.file.value_or("policy"), request.text}));
  CF_ASSIGN(const Epoch* before, call.graph.epochs().Find(number));
  const PolicyDiff diff = Diff(before->policy, after.policy);
  protocol::Diff view{number,
                      ClassesView(call.graph, before->policy, after.policy, diff.classes),
                      diff.syscalls_added,
                      diff.syscalls_removed,
                      diff.profiles_changed,
                      diff.users_changed,
                      diff.containers_changed,
                      WouldGoStale(call.graph, after.policy)};
  Losses(call.graph, after.policy).AddTo(view);
  return view;
}

}  // namespace

Routes DiffRoutes() { return {Query(protocol::kDiff, Action::kAdminister, ComparePolicy)}; }

}  // namespace capfence
