#include <boost/json/serialize.hpp>

#include "api/routes/fleet.h"
#include "api/views.h"

namespace capfence {
namespace {

namespace json = boost::json;

json::object WithFence(const Call& call, json::object view) {
  view["fence"] = call.graph.fence();
  return view;
}

Render Minted(const Controller& controller) {
  return [&controller](const Change& change) {
    json::object view = Viewer(controller, &change).View(change.minted.front());
    view["fence"] = change.fence;
    return view;
  };
}

// The message doesn't quote the text, which is often a token.
Result<CapabilityId> SubjectId(const Fields& fields, const std::string& subject) {
  CF_TRY(fields.Finish());
  const std::optional<CapabilityId> id = ParseCapabilityId(subject);
  if (!id) return Fail(Code::kBadRequest, "this is not a capability id: cap_ and 16 hex digits");
  return *id;
}

Reply PostCapability(Call& call) {
  const std::string sandbox = call.fields.Required("sandbox");
  const std::string class_name = call.fields.Required("class");
  const std::vector<std::string> scopes = call.fields.Texts("scopes");
  CF_ASSIGN(const Terms terms, FinishWithTerms(call.fields));
  CF_ASSIGN(const Class cls, ParseClass(class_name));
  return Commit(call, Minted(call.controller),
                [&] { return call.controller.Mint(sandbox, cls, scopes, terms); });
}

constexpr size_t kViewsPerTurn = 512;
constexpr size_t kBytesPerTurn = size_t{256} << 10;

// The same JSON, a part in each turn, so that it holds up nothing and waits in no buffer.
HttpReply StreamOf(const Controller& controller,
                   const std::vector<const Capability*>& capabilities) {
  std::vector<CapabilityId> ids;
  ids.reserve(capabilities.size());
  for (const Capability* capability : capabilities) ids.push_back(capability->id);
  auto stream = [&controller, ids = std::move(ids), next = size_t{0},
                 any = false]() mutable -> Result<std::string> {
    if (next == ids.size()) return "";
    std::string text = next == 0 ? R"({"capabilities":[)" : " ";
    Viewer viewer(controller);
    for (const size_t end = std::min(next + kViewsPerTurn, ids.size());
         next < end && text.size() < kBytesPerTurn; ++next) {
      const auto capability = controller.graph().FindCapability(ids[next]);
      if (!capability) continue;
      text += (std::exchange(any, true) ? "," : "") + json::serialize(viewer.View(**capability));
    }
    return next == ids.size() ? text + "]}\n" : text;
  };
  return {200, "application/json", "", std::move(stream), true};
}

Reply ListCapabilities(Call& call) {
  const std::optional<std::string> name = call.fields.Text("sandbox");
  CF_TRY(call.fields.Finish());
  Selected holders(1);
  if (name) {
    CF_ASSIGN(holders[0], FindSandbox(call.graph, call.caller, *name));
  } else {
    holders = ListSandboxes(call.graph, call.caller);
  }
  std::vector<const Capability*> capabilities;
  for (const Sandbox* holder : holders) {
    std::ranges::copy(call.graph.HeldBy(holder->id), std::back_inserter(capabilities));
  }
  const bool is_short = call.caller != nullptr || capabilities.size() <= kViewsPerTurn;
  Viewer viewer(call.controller);
  if (is_short) return json::object{{"capabilities", viewer.View(std::move(capabilities))}};
  SortOldestFirst(capabilities);
  call.raw = StreamOf(call.controller, capabilities);
  return json::object();
}

Reply GetCapability(Call& call) {
  CF_ASSIGN(const CapabilityId id, SubjectId(call.fields, call.subject));
  CF_ASSIGN(const Capability* capability, FindCapability(call.graph, call.caller, id));
  return Viewer(call.controller).View(*capability);
}

json::object Revoked(const std::string& id, const Change& change) {
  return {{"id", id}, {"revoked", change.revoked.size()}, {"fence", change.fence}};
}

Reply DeleteCapability(Call& call) {
  CF_ASSIGN(const CapabilityId id, SubjectId(call.fields, call.subject));
  if (IsKnownOnlyToFleet(call, id)) return Revoked(call.subject, {call.graph.fence()});
  return Commit(call, std::bind_front(Revoked, call.subject),
                [&] { return call.controller.Revoke(id, call.caller); });
}

Result<UrgentRequest> RevokeUrgently(Fields& fields, const std::string& subject) {
  CF_ASSIGN(const CapabilityId id, SubjectId(fields, subject));
  return UrgentRequest{.capability = id, .render = [subject](const Change& change) {
                         return json::serialize(Revoked(subject, change));
                       }};
}

Reply PostDelegation(Call& call) {
  const std::string token = call.fields.Required("token");
  std::string receiver = call.fields.Required("to");
  Delegation request{.scopes = call.fields.Texts("scopes"), .remint = call.fields.Flag("remint")};
  CF_ASSIGN(request.terms, FinishWithTerms(call.fields));
  // A list that came out empty by mistake must not give everything away.
  if (request.scopes.empty() && call.fields.Has("scopes")) {
    return Fail(Code::kBadScope, "scopes is empty: leave it out to delegate all of them");
  }
  if (IsElsewhere(call, receiver)) return DelegateElsewhere(call, token, receiver, request);
  return Commit(call, Minted(call.controller),
                [&] { return call.controller.Delegate(token, receiver, request, call.caller); });
}

Reply PostRemint(Call& call) {
  const std::string token = call.fields.Required("token");
  std::string name = call.fields.Required("for");
  CF_TRY(call.fields.Finish());
  if (IsElsewhere(call, name)) return RemintForElsewhere(call, token, name);
  CF_ASSIGN(const AuthenticToken fresh, call.controller.Remint(token, name, call.caller));
  CF_ASSIGN(const Sandbox* receiver, FindSandbox(call.graph, call.caller, name));
  return WithFence(call, Viewer(call.controller).View(*fresh.capability, *receiver));
}

Reply PostVerification(Call& call) {
  const std::string token = call.fields.Required("token");
  CF_TRY(call.fields.Finish());
  CF_ASSIGN(const AuthenticToken presented,
            AuthenticateToken(call.graph, call.controller.keys(), token, call.caller));
  CF_TRY(CheckValid(call.graph, presented, BootNow()));
  Sandbox under_its_epoch = call.graph.HolderOf(*presented.capability);
  under_its_epoch.epoch = presented.epoch;
  json::object view = Viewer(call.controller).View(*presented.capability, under_its_epoch);
  view["valid"] = true;
  return WithFence(call, std::move(view));
}

}  // namespace

std::span<const Route> CapabilityRoutes() {
  static constexpr auto kRoutes = std::to_array<Route>({
      {"GET", "/v1/capabilities", ListCapabilities, Audience::kAgentsToo},
      {"POST", "/v1/capabilities", PostCapability},
      {"GET", "/v1/capabilities/{}", GetCapability, Audience::kAgentsToo},
      {"DELETE", "/v1/capabilities/{}", DeleteCapability, Audience::kAgentsToo, Ends::kItsSubject,
       RevokeUrgently},
      {"POST", "/v1/tokens/delegate", PostDelegation, Audience::kAgentsToo},
      {"POST", "/v1/tokens/remint", PostRemint, Audience::kAgentsToo},
      {"POST", "/v1/tokens/verify", PostVerification, Audience::kAgentsToo},
  });
  return kRoutes;
}

}  // namespace capfence
