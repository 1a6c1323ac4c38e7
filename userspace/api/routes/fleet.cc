#include "api/routes/fleet.h"

#include <boost/json/parse.hpp>

#include "api/views.h"
#include "base/encoding.h"
#include "base/text.h"
#include "fleet/fleet.h"

namespace capfence {
namespace {

namespace json = boost::json;
using Send = std::function<void(Reply)>;

Result<> CheckInFleet(const Call& call) {
  if (call.fleet != nullptr) return {};
  return Fail(Code::kNotFound, "this host is in no fleet: capfenced joins one with --etcd");
}

// By this the fleet's log shows that a request was made, even if the daemon died before it replied.
std::string RequestOf(const Call& call) {
  if (!call.receipt) return "";
  return EncodeBase64Url(BytesOf(Sha256(fmt::format(
      "{}\n{}\n{}", call.fleet->name(), call.receipt->key, BytesOf(call.receipt->request)))));
}

fleet::Receiver ReceiverOf(const std::string& name) {
  const size_t colon = name.find(':');
  return {name.substr(0, colon), name.substr(colon + 1)};
}

json::object WithSpread(json::object reply, const fleet::Spread& spread) {
  reply["hosts"] = ViewOf(spread.hosts);
  reply["lapsed"] = ViewOf(spread.lapsed);
  return reply;
}

json::object ViewOfHost(const fleet::Overview::Host& host) {
  const std::optional<fleet::Status>& status = host.status;
  return {{"name", host.name},
          {"lease", host.lease},
          {"epoch", status ? json::value(status->epoch) : json::value()},
          {"position", status ? json::value(status->committed.position) : json::value()},
          {"problem", OrNull(status ? status->problem : "")}};
}

json::object ViewOfFleet(const fleet::Overview& overview) {
  json::array hosts;
  for (const auto& host : overview.hosts) hosts.push_back(ViewOfHost(host));
  return {{"host", overview.host},
          {"lease", overview.lease_left > 0 ? "held" : "lapsed"},
          {"lease_left_ms", overview.lease_left / 1'000'000},
          {"epoch", overview.epoch},
          {"position", overview.position},
          {"delegations", overview.delegations},
          {"unconfirmed", overview.unconfirmed},
          {"etcd", overview.etcd},
          {"problem", OrNull(overview.problem)},
          {"waiting_for", ViewOf(overview.waiting_for)},
          {"hosts", std::move(hosts)}};
}

Reply GetFleet(Call& call) {
  CF_TRY(call.fields.Finish());
  CF_TRY(CheckInFleet(call));
  call.later = [fleet = call.fleet](const Send& send) {
    fleet->Refresh([fleet, send] { send(ViewOfFleet(fleet->Survey())); });
  };
  return json::object();
}

Reply DeleteHost(Call& call) {
  CF_TRY(call.fields.Finish());
  CF_TRY(CheckInFleet(call));
  call.later = [fleet = call.fleet, host = call.subject](const Send& send) {
    fleet->Remove(host, [host, send](const Result<fleet::Position>& removed) {
      send(removed.map(
          [&](fleet::Position at) { return json::object{{"host", host}, {"position", at}}; }));
    });
  };
  return json::object();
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

}  // namespace

bool IsElsewhere(const Call& call, std::string& name) {
  if (call.caller != nullptr || call.fleet == nullptr || name.find(':') == std::string::npos) {
    return false;
  }
  const fleet::Receiver receiver = ReceiverOf(name);
  if (receiver.host != call.fleet->name()) return true;
  name = receiver.sandbox;
  return false;
}

bool IsKnownOnlyToFleet(const Call& call, CapabilityId id) {
  return call.caller == nullptr && call.fleet != nullptr && !call.graph.FindCapability(id) &&
         call.fleet->IsExport(id);
}

Reply PublishToFleet(Call& call, PolicyFile file, const Publication& request, bool keep_filters) {
  call.later = [=, fleet = call.fleet, file = std::move(file),
                tag = RequestOf(call)](const Send& send) {
    fleet->Publish(file, request, keep_filters, tag, [send](const Result<fleet::Rolled>& rolled) {
      send(rolled.map([](const fleet::Rolled& one) {
        return WithSpread({{"epoch", one.epoch}, {"fence", one.fence}, {"moved", one.moved}},
                          one.spread);
      }));
    });
  };
  return json::object();
}

Reply DelegateElsewhere(Call& call, const std::string& token, const std::string& receiver,
                        const Delegation& request) {
  call.later = [=, fleet = call.fleet, to = ReceiverOf(receiver),
                tag = RequestOf(call)](const Send& send) {
    fleet->Delegate(token, to, request, tag,
                    [send, host = to.host](const Result<std::string>& text) {
                      if (!text) return send(Failure(text.error()));
                      json::error_code ignored;
                      json::value view = json::parse(*text, ignored);
                      if (!view.is_object())
                        return send(Fail(Code::kSystem, "the answer of host {} is damaged", host));
                      view.get_object()["host"] = host;
                      send(std::move(view.get_object()));
                    });
  };
  return json::object();
}

Reply RemintForElsewhere(Call& call, const std::string& token, const std::string& receiver) {
  const auto render = [&controller = call.controller](const fleet::Reminted& fresh) {
    const Graph& graph = controller.graph();
    json::object view =
        Viewer(controller).View(graph.capabilities().at(fresh.capability), fresh.receiver);
    if (fresh.has_prerequisites && view["state"] == "prerequisite_missing") view["state"] = "live";
    view["fence"] = graph.fence();
    return view;
  };
  call.later = [=, fleet = call.fleet](const Send& send) {
    fleet->Remint(
        token, ReceiverOf(receiver),
        [send, render](const Result<fleet::Reminted>& fresh) { send(fresh.map(render)); });
  };
  return json::object();
}

// A repeat of a destroy no longer knows what that revoked, so it waits for all that has ended.
void AwaitOtherHosts(Call& call, Ends ends, const json::object& reply) {
  if (call.fleet == nullptr || ends == Ends::kNothing) return;
  fleet::Ids ids;
  if (ends == Ends::kItsSubject) {
    ids = {ParseCapabilityId(call.subject).value_or(0)};
  } else {
    ids = call.revoked ? fleet::Ids(call.revoked->begin(), call.revoked->end())
                       : call.fleet->DeadEnds();
  }
  if (!call.fleet->Concerns(ids)) return;
  json::object counted = reply;
  const bool for_agent = call.caller != nullptr;
  const bool made_here = ends == Ends::kSandboxes || call.graph.FindCapability(*ids.begin());
  if (!for_agent)
    counted["revoked"] = reply.at("revoked").to_number<uint64_t>() + call.fleet->CountLive(ids);
  call.later = [=, fleet = call.fleet](const Send& send) {
    fleet->Revoke(ids, [=](const Result<fleet::Spread>& spread) {
      if (!spread) return send(Failure(Unconfirmed(spread.error(), made_here, for_agent)));
      send(for_agent ? counted : WithSpread(counted, *spread));
    });
  };
}

std::optional<HttpReply> RetryAfterBinding(Backend& backend, const HttpRequest& request,
                                           const Error& error) {
  const std::optional<EpochNumber> epoch = fleet::Fleet::AwaitedBinding(error);
  if (!epoch) return std::nullopt;
  return HttpReply{
      .later = [&backend, request, epoch = *epoch](const std::function<void(HttpReply)>& send) {
        backend.fleet->Bind(epoch, [&backend, request, send](const Result<>& cleared) {
          send(cleared ? Dispatch(backend, request) : ProblemOf(cleared.error()));
        });
      }};
}

std::span<const Route> FleetRoutes() {
  static constexpr auto kRoutes = std::to_array<Route>({
      {"GET", "/v1/fleet", GetFleet},
      {"DELETE", "/v1/fleet/hosts/{}", DeleteHost},
  });
  return kRoutes;
}

}  // namespace capfence
