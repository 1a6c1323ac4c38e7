#include "api/router.h"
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
Result<CapabilityId> SubjectId(Call& call) {
  CF_TRY(call.fields.Finish());
  const std::optional<CapabilityId> id = ParseCapabilityId(call.subject);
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

Reply ListCapabilities(Call& call) {
  const std::optional<std::string> name = call.fields.Text("sandbox");
  CF_TRY(call.fields.Finish());
  std::vector<const Capability*> capabilities;
  if (name) {
    CF_ASSIGN(const Sandbox* sandbox, call.graph.FindSandbox(*name));
    capabilities = call.graph.HeldBy(sandbox->id);
  } else {
    for (const auto& [id, capability] : call.graph.capabilities()) {
      if (!call.graph.HolderOf(capability).destroyed()) capabilities.push_back(&capability);
    }
  }
  return json::object{{"capabilities", Viewer(call.controller).View(std::move(capabilities))}};
}

Reply GetCapability(Call& call) {
  CF_ASSIGN(const CapabilityId id, SubjectId(call));
  CF_ASSIGN(const Capability* capability, call.graph.FindCapability(id));
  return Viewer(call.controller).View(*capability);
}

Reply DeleteCapability(Call& call) {
  CF_ASSIGN(const CapabilityId id, SubjectId(call));
  const auto render = [&](const Change& change) {
    return json::object{
        {"id", call.subject}, {"revoked", change.revoked.size()}, {"fence", change.fence}};
  };
  return Commit(call, render, [&] { return call.controller.Revoke(id); });
}

Reply PostDelegation(Call& call) {
  const std::string token = call.fields.Required("token");
  const std::string receiver = call.fields.Required("to");
  Delegation request{.scopes = call.fields.Texts("scopes"), .remint = call.fields.Flag("remint")};
  CF_ASSIGN(request.terms, FinishWithTerms(call.fields));
  return Commit(call, Minted(call.controller),
                [&] { return call.controller.Delegate(token, receiver, request); });
}

Reply PostRemint(Call& call) {
  const std::string token = call.fields.Required("token");
  const std::string name = call.fields.Required("for");
  CF_TRY(call.fields.Finish());
  CF_ASSIGN(const Sandbox* receiver, call.graph.FindSandbox(name));
  CF_ASSIGN(const Presented fresh, call.controller.Remint(token, *receiver));
  return WithFence(call, Viewer(call.controller).View(*fresh.capability, *receiver));
}

Reply PostVerification(Call& call) {
  const std::string token = call.fields.Required("token");
  CF_TRY(call.fields.Finish());
  CF_ASSIGN(const Presented presented, Present(call.graph, call.controller.keys(), token));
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
      {"GET", "/v1/capabilities", ListCapabilities},
      {"POST", "/v1/capabilities", PostCapability},
      {"GET", "/v1/capabilities/{}", GetCapability},
      {"DELETE", "/v1/capabilities/{}", DeleteCapability},
      {"POST", "/v1/tokens/delegate", PostDelegation},
      {"POST", "/v1/tokens/remint", PostRemint},
      {"POST", "/v1/tokens/verify", PostVerification},
  });
  return kRoutes;
}

}  // namespace capfence
