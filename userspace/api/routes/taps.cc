// Binds a tap device to a sandbox.
#include "graph/taps.h"

#include "api/route.h"
#include "api/views.h"
#include "base/text.h"

namespace capfence {
namespace {

Result<Tap> TapOf(const protocol::TapRequest& request) {
  if (request.unbind && (request.mac || !request.addresses.empty()))
    return Fail(Code::kBadRequest, "ending a binding takes no address and no MAC");
  if (!request.device && (!request.unbind || request.netns))
    return Fail(Code::kBadRequest, "give the device");
  if (request.addresses.size() > kMostAddressesOfTap)
    return Fail(Code::kLimit, "a tap has at most {} addresses", kMostAddressesOfTap);
  Tap tap{Unescape(request.device.value_or(""))};
  if (request.device) CF_TRY(CheckDeviceName(tap.device));
  if (request.netns) {
    CF_ASSIGN(tap.netns, MakePathScope(Unescape(*request.netns)).map(&PathScope::path));
  }
  if (request.mac) {
    CF_ASSIGN(tap.mac, ParseMac(*request.mac));
  }
  for (const std::string& text : request.addresses) {
    CF_ASSIGN(tap.addresses.emplace_back(), ParseGuestAddress(text));
  }
  return tap;
}

Reply<protocol::TapBinding> BindTap(const Call& call, const protocol::TapRequest& request) {
  CF_ASSIGN(const Tap tap, TapOf(request));
  CF_ASSIGN(const Sandbox* sandbox, FindSandbox(call.graph, call.actor, request.name));
  const SandboxId id = sandbox->id;
  CF_ASSIGN(Change plan,
            (request.unbind ? PlanUnbindTap : PlanBindTap)(call.graph, call.actor, *sandbox, tap));
  const auto render = [&](const Change& change) {
    return protocol::TapBinding{Viewer(call.controller.state).View(change.sandboxes.front()),
                                change.fence};
  };
  Reply<protocol::TapBinding> reply =
      call.backend.listeners->PrepareTaps(plan.sandboxes.front()).and_then([&] {
        return CommitPlan(call, render, std::move(plan));
      });
  call.backend.listeners->SettleTaps(id);
  return reply;
}

}  // namespace

Routes TapRoutes() { return {Command(protocol::kBindTap, Action::kAdminister, BindTap)}; }

}  // namespace capfence
