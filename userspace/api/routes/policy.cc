#include "protocol/policy.h"

#include "api/routes/fleet.h"
#include "base/text.h"
#include "graph/users.h"
#include "policy/diff.h"

namespace capfence {
namespace {

std::map<EpochNumber, size_t> CountSandboxes(const Graph& graph) {
  std::map<EpochNumber, size_t> counts;
  for (const Sandbox* sandbox : graph.LiveSandboxes()) ++counts[sandbox->epoch];
  return counts;
}

protocol::Epoch SummaryOf(const Epochs& epochs, EpochNumber number, size_t sandboxes) {
  return {number, epochs.all().at(number).published_at, number == epochs.Latest().number,
          sandboxes};
}

Reply<protocol::EpochList> ListEpochs(const Call& call, const protocol::Empty&) {
  auto counts = CountSandboxes(call.graph);
  protocol::EpochList list;
  for (const auto& [number, epoch] : call.graph.epochs().all()) {
    list.epochs.push_back(SummaryOf(call.graph.epochs(), number, counts[number]));
  }
  return list;
}

Reply<protocol::EpochDetails> GetEpoch(const Call& call, const protocol::ByEpoch& request) {
  const Epochs& epochs = call.graph.epochs();
  const auto number =
      request.epoch == "latest" ? epochs.Latest().number : ParseUnsigned(request.epoch);
  if (!number) return Fail(Code::kBadRequest, "{} is not an epoch number", Quote(request.epoch));
  CF_ASSIGN(const Epoch* epoch, epochs.Find(*number));
  protocol::EpochDetails details{
      SummaryOf(epochs, *number, CountSandboxes(call.graph)[*number]), {}, epoch->text};
  std::vector<std::string> groups = epochs.GroupsSince(*number);
  groups.emplace_back(kOtherGroups);
  for (const std::string& group : groups)
    details.stale[group] = NamesOf(epochs.Stale(*number, group));
  return details;
}

Reply<protocol::ProfileList> ListProfiles(const Call& call, const protocol::Empty&) {
  const Epochs& epochs = call.graph.epochs();
  const Sandbox* own = call.graph.LiveSandbox(call.actor.sandbox());
  const Epoch& epoch = own != nullptr         ? epochs.At(own->epoch)
                       : call.actor.is_user() ? EpochForUsers(call.graph)
                                              : epochs.Latest();
  protocol::ProfileList list;
  for (const auto& [name, grants] : epoch.policy.profiles) {
    protocol::Profile& profile = list.profiles.emplace_back(protocol::Profile{name});
    for (const Grant& grant : grants) profile.grants.push_back(FormatGrant(grant));
    const auto settings = epoch.policy.profile_settings.find(name);
    if (settings == epoch.policy.profile_settings.end()) continue;
    for (const auto& [key, value] : settings->second) profile.settings.push_back({key, value});
  }
  return list;
}

Reply<protocol::Published> PublishPolicy(const Call& call,
                                         const protocol::PublishRequest& request) {
  PolicyFile file{request.file.value_or("policy"), request.text};
  const Publication publication{request.epoch, request.if_epoch, request.apply, request.force};
  if (call.backend.fleet != nullptr)
    return PublishToFleet(call, std::move(file), publication, request.keep_filters);
  const auto render = [](const Change& change) {
    return protocol::Published{{{change.fence}}, change.published->number, change.sandboxes.size()};
  };
  return Commit(call, render, [&](const Requester& by) {
    return call.controller.policy.Publish(by, std::move(file), publication, request.keep_filters);
  });
}

}  // namespace

Routes PolicyRoutes() {
  return {Query(protocol::kListEpochs, Action::kAdminister, ListEpochs),
          Command(protocol::kPublish, Action::kAdminister, PublishPolicy),
          Query(protocol::kGetEpoch, Action::kAdminister, GetEpoch),
          Query(protocol::kListProfiles, Action::kUseApi, ListProfiles)};
}

}  // namespace capfence
