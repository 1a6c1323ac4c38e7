#include <set>

#include "api/router.h"
#include "api/views.h"
#include "base/text.h"
#include "policy/diff.h"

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

json::object Summary(const Graph& graph, const Epoch& epoch, size_t sandboxes) {
  return {{"epoch", epoch.number},
          {"published_at", epoch.published_at},
          {"latest", epoch.number == graph.epochs().Latest().number},
          {"sandboxes", sandboxes}};
}

json::object StaleByGroup(const Epochs& epochs, EpochNumber number) {
  std::set<std::string> groups = {std::string(kOtherGroups)};
  for (auto later = epochs.all().find(number); later != epochs.all().end(); ++later) {
    for (const auto& [name, ceiling] : later->second->policy.groups) groups.insert(name);
  }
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
    epochs.push_back(Summary(call.graph, *epoch, counts[number]));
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
  json::object view = Summary(call.graph, *epoch, CountSandboxes(call.graph)[*number]);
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

Reply PostDiff(Call& call) {
  PolicyFile file = ReadPolicyFile(call.fields);
  const auto number = call.fields.Number("epoch").value_or(call.graph.epochs().Latest().number);
  CF_TRY(call.fields.Finish());
  CF_ASSIGN(const Epoch after, call.controller.ReadPolicy(std::move(file)));
  CF_ASSIGN(const Epoch* before, call.graph.epochs().Find(number));
  const PolicyDiff diff = Diff(before->policy, after.policy);
  json::array classes;
  for (const ClassChange& change : diff.classes) {
    classes.push_back(json::object{{"group", change.group},
                                   {"class", NameOf(change.cls)},
                                   {"narrows", change.narrows},
                                   {"widens", change.widens},
                                   {"before", RuleView(change.before)},
                                   {"after", RuleView(change.after)}});
  }
  return json::object{{"epoch", number},
                      {"classes", std::move(classes)},
                      {"syscalls_added", ViewOf(diff.syscalls_added)},
                      {"syscalls_removed", ViewOf(diff.syscalls_removed)},
                      {"profiles_changed", ViewOf(diff.profiles_changed)},
                      {"stale_sandboxes", ViewOf(WouldGoStale(call.graph, after.policy))}};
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
