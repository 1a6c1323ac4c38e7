#include "api/routes/fleet.h"

#include <boost/json/parse.hpp>

#include "api/views.h"
#include "base/encoding.h"
#include "fleet/fleet.h"
#include "protocol/fleet.h"
#include "protocol/policy.h"

namespace capfence {
namespace {

namespace json = boost::json;
using Send = AnyReply::Send;

Result<fleet::Fleet*> FleetOf(const Call& call) {
  if (call.backend.fleet != nullptr) return call.backend.fleet;
  return Fail(Code::kNotFound, "this host is in no fleet: capfenced joins one with --etcd");
}

// By this the fleet's log shows that a request was made, even if the daemon died before it replied.
std::string RequestOf(const Call& call) {
  if (!call.idempotency) return "";
  return EncodeBase64Url(
      BytesOf(Sha256(fmt::format("{}\n{}\n{}", call.backend.fleet->name(), call.idempotency->key,
                                 BytesOf(call.idempotency->digest)))));
}

fleet::Receiver ReceiverOf(const std::string& name) {
  const size_t colon = name.find(':');
  return {name.substr(0, colon), name.substr(colon + 1)};
}

json::object WithHosts(json::object reply, const fleet::AffectedHosts& affected) {
  reply["hosts"] = protocol::ValueOf(affected.hosts);
  reply["lapsed"] = protocol::ValueOf(affected.lapsed);
  return reply;
}

Reply<protocol::Fleet> GetFleet(const Call& call, const protocol::Empty&) {
  CF_ASSIGN(fleet::Fleet * fleet, FleetOf(call));
  return AnyReply{.later = [fleet](const Send& send) {
    fleet->Refresh([fleet, send] { send(protocol::ToJson(fleet->Summarize())); });
  }};
}

Reply<protocol::HostRemoval> RemoveHost(const Call& call, const protocol::ByHostName& request) {
  CF_ASSIGN(fleet::Fleet * fleet, FleetOf(call));
  return AnyReply{.later = [fleet, host = request.name](const Send& send) {
    fleet->Remove(host, [host, send](const Result<fleet::Position>& removed) {
      send(removed.map(
          [&](fleet::Position at) { return protocol::ToJson(protocol::HostRemoval{host, at}); }));
    });
  }};
}

// An agent learns nothing of the fleet's state.
Error Unconfirmed(const Error& cause, bool made_here, bool for_agent) {
  Error error{Code::kUnconfirmed,
              made_here ? "it is revoked on this host, which goes on telling the others, but they "
                          "may still honour what was delegated to them"
                        : "other hosts may still honour it, so ask again"};
  if (for_agent) return error;
  return {error.code, error.detail + ": " + cause.detail, cause.facts};
}

// Only the operator can name what is on another host.
bool ReachesFleet(const Call& call) {
  return call.backend.fleet != nullptr && May(call.actor, Action::kAdminister);
}

}  // namespace

bool IsElsewhere(const Call& call, std::string& name) {
  if (!ReachesFleet(call) || name.find(':') == std::string::npos) return false;
  const fleet::Receiver receiver = ReceiverOf(name);
  if (receiver.host != call.backend.fleet->name()) return true;
  name = receiver.sandbox;
  return false;
}

bool IsKnownOnlyToFleet(const Call& call, const RestrictionRequest& request) {
  return request.kind == Restriction::Kind::kRevoke && ReachesFleet(call) &&
         !call.graph.FindCapability(request.capability) &&
         call.backend.fleet->revocations().IsExport(request.capability);
}

AnyReply PublishToFleet(const Call& call, PolicyFile file, const Publication& request,
                        bool keep_filters) {
  const auto render = [](const fleet::PublishedEpoch& rolled) {
    return WithHosts(
        protocol::ToJson(protocol::Published{{{rolled.fence}}, rolled.epoch, rolled.moved}),
        rolled.affected);
  };
  return {.later = [=, fleet = call.backend.fleet, file = std::move(file),
                    tag = RequestOf(call)](const Send& send) {
    fleet->rolls().Publish(
        file, request, keep_filters, tag,
        [send, render](const Result<fleet::PublishedEpoch>& rolled) { send(rolled.map(render)); });
  }};
}

// The other host writes the reply, and may be of a version that has more fields.
AnyReply DelegateElsewhere(const Call& call, const std::string& token, const std::string& receiver,
                           const Delegation& request) {
  const fleet::Receiver to = ReceiverOf(receiver);
  const auto render = [host = to.host](const std::string& text) -> Result<json::object> {
    json::error_code ignored;
    json::value view = json::parse(text, ignored);
    if (!view.is_object()) return Fail(Code::kSystem, "the answer of host {} is damaged", host);
    view.get_object()["host"] = host;
    return std::move(view.get_object());
  };
  return {.later = [=, fleet = call.backend.fleet, tag = RequestOf(call)](const Send& send) {
    fleet->delegations().Delegate(
        token, to, request, tag,
        [send, render](const Result<std::string>& text) { send(text.and_then(render)); });
  }};
}

AnyReply RemintForElsewhere(const Call& call, const std::string& token,
                            const std::string& receiver) {
  const auto render = [&state = call.controller.state](const fleet::Reminted& fresh) {
    protocol::CapabilityAtFence view{
        Viewer(state).View(state.graph.capabilities().at(fresh.capability), fresh.receiver),
        state.graph.fence()};
    if (fresh.has_prerequisites && view.state == "prerequisite_missing") view.state = "live";
    return protocol::ToJson(view);
  };
  return {.later = [=, fleet = call.backend.fleet](const Send& send) {
    fleet->delegations().Remint(
        token, ReceiverOf(receiver),
        [send, render](const Result<fleet::Reminted>& fresh) { send(fresh.map(render)); });
  }};
}

// A repeat of a destroy waits for all that has ended on this host.
AnyReply AwaitOtherHosts(const Call& call, const RestrictionRequest& request,
                         const std::optional<std::vector<CapabilityId>>& ended,
                         json::object reply) {
  fleet::Fleet* fleet = call.backend.fleet;
  if (fleet == nullptr || request.kind == Restriction::Kind::kSuspend) return {std::move(reply)};
  const bool destroys = request.kind == Restriction::Kind::kDestroy;
  fleet::Ids ids = {request.capability};
  if (destroys)
    ids = ended ? fleet::Ids(ended->begin(), ended->end()) : fleet->revocations().EndedHere();
  if (!fleet->revocations().Concerns(ids)) return {std::move(reply)};
  const bool for_agent = !ReachesFleet(call);
  const bool made_here = destroys || call.graph.FindCapability(request.capability);
  if (!for_agent)
    reply["revoked"] =
        reply.at("revoked").to_number<uint64_t>() + fleet->revocations().CountLive(ids);
  return {.later = [=](const Send& send) {
    fleet->revocations().Revoke(ids, [=](const Result<fleet::AffectedHosts>& affected) {
      if (!affected) return send(Failure(Unconfirmed(affected.error(), made_here, for_agent)));
      send(for_agent ? reply : WithHosts(reply, *affected));
    });
  }};
}

bool AwaitsBinding(const Error& error) { return fleet::Rolls::AwaitedBinding(error).has_value(); }

HttpReply RetryAfterBinding(const Backend& backend, const Error& error,
                            std::function<HttpReply()> retry) {
  return {.later = [fleet = backend.fleet, epoch = *fleet::Rolls::AwaitedBinding(error),
                    retry = std::move(retry)](const SendReply& send) {
    fleet->rolls().Bind(epoch, [retry, send](const Result<>& cleared) {
      send(cleared ? retry() : ProblemOf(cleared.error()));
    });
  }};
}

Routes FleetRoutes() {
  return {Query(protocol::kGetFleet, Action::kAdminister, GetFleet),
          Command(protocol::kRemoveHost, Action::kAdminister, RemoveHost)};
}

}  // namespace capfence
