#include <boost/json/serialize.hpp>

#include "api/routes/fleet.h"
#include "api/views.h"

namespace capfence {
namespace {

// Gives the reply to a change that makes one capability.
template <typename T>
auto RenderGrant(const Call& call) {
  return [&call](const Change& change) {
    return T{protocol::CapabilityAtFence{
        Viewer(call.controller.state, &change).View(change.minted.front()), change.fence}};
  };
}

Reply<protocol::CapabilityAtFence> Mint(const Call& call, const protocol::MintRequest& request) {
  CF_ASSIGN(const Terms terms, TermsOf(request));
  CF_ASSIGN(const Class cls, ParseClass(request.cls));
  return Commit(call, RenderGrant<protocol::CapabilityAtFence>(call), [&](const Requester& by) {
    return call.controller.capabilities.Mint(by, request.sandbox, cls, request.scopes, terms);
  });
}

Reply<protocol::Delegated> Delegate(const Call& call, const protocol::DelegateRequest& request) {
  CF_ASSIGN(Terms terms, TermsOf(request));
  // A list that came out empty by mistake must not give everything away.
  if (request.scopes && request.scopes->empty()) {
    return Fail(Code::kBadScope, "scopes is empty: leave it out to delegate all of them");
  }
  const Delegation delegation{request.scopes.value_or(protocol::Strings()), std::move(terms),
                              request.remint};
  std::string to = request.to;
  if (IsElsewhere(call, to)) return DelegateElsewhere(call, request.token, to, delegation);
  return Commit(call, RenderGrant<protocol::Delegated>(call), [&](const Requester& by) {
    return call.controller.capabilities.Delegate(by, request.token, to, delegation);
  });
}

Reply<protocol::CapabilityAtFence> Remint(const Call& call,
                                          const protocol::RemintRequest& request) {
  std::string name = request.for_sandbox;
  if (IsElsewhere(call, name)) return RemintForElsewhere(call, request.token, name);
  CF_ASSIGN(const auto fresh, call.controller.capabilities.Remint(call.actor, request.token, name));
  return protocol::CapabilityAtFence{
      Viewer(call.controller.state).View(*fresh.capability, *fresh.receiver), call.graph.fence()};
}

Reply<protocol::Verified> Verify(const Call& call, const protocol::VerifyRequest& request) {
  const State& state = call.controller.state;
  CF_ASSIGN(const AuthenticToken token,
            AuthenticateToken(call.graph, state.keys, call.actor, request.token));
  CF_TRY(CheckValid(call.graph, token, BootNow()));
  Sandbox under_its_epoch = call.graph.HolderOf(*token.capability);
  under_its_epoch.epoch = token.epoch;
  return protocol::Verified{
      {Viewer(state).View(*token.capability, under_its_epoch), call.graph.fence()}};
}

// The message doesn't quote the text, which is often a token.
Result<CapabilityId> IdOf(const protocol::ById& request) {
  const std::optional<CapabilityId> id = ParseCapabilityId(request.id);
  if (!id) return Fail(Code::kBadRequest, "this is not a capability id: cap_ and 16 hex digits");
  return *id;
}

Result<Restricting<protocol::Revocation>> Revoke(const protocol::ById& request) {
  CF_ASSIGN(const CapabilityId id, IdOf(request));
  return {{{Restriction::Kind::kRevoke, id}, [request](const Change& change) {
             return protocol::Revocation{{{change.fence}}, request.id, change.revoked.size()};
           }}};
}

Reply<protocol::Capability> GetCapability(const Call& call, const protocol::ById& request) {
  CF_ASSIGN(const CapabilityId id, IdOf(request));
  CF_ASSIGN(const Capability* capability, FindCapability(call.graph, call.actor, id));
  return Viewer(call.controller.state).View(*capability);
}

constexpr size_t kViewsPerChunk = 512;
constexpr size_t kBytesPerChunk = size_t{256} << 10;

// The same JSON in chunks, so that it holds up no other request and waits in no buffer.
HttpReply StreamOf(const State& state, const std::vector<const Capability*>& capabilities) {
  std::vector<CapabilityId> ids;
  ids.reserve(capabilities.size());
  for (const Capability* capability : capabilities) ids.push_back(capability->id);
  auto stream = [&state, ids = std::move(ids), next = size_t{0},
                 any = false]() mutable -> Result<std::string> {
    if (next == ids.size()) return "";
    std::string text = next == 0 ? R"({"capabilities":[)" : " ";
    Viewer viewer(state);
    for (const size_t end = std::min(next + kViewsPerChunk, ids.size());
         next < end && text.size() < kBytesPerChunk; ++next) {
      const auto capability = state.graph.FindCapability(ids[next]);
      if (!capability) continue;
      text += std::exchange(any, true) ? "," : "";
      text += boost::json::serialize(protocol::ToJson(viewer.View(**capability)));
    }
    return next == ids.size() ? text + "]}\n" : text;
  };
  return {200, "application/json", "", std::move(stream), true};
}

Reply<protocol::CapabilityList> ListCapabilities(const Call& call,
                                                 const protocol::CapabilityQuery& query) {
  Selected holders(1);
  if (query.sandbox) {
    CF_ASSIGN(holders[0], FindSandbox(call.graph, call.actor, *query.sandbox));
  } else {
    holders = ListSandboxes(call.graph, call.actor);
  }
  std::vector<const Capability*> capabilities;
  for (const Sandbox* holder : holders) {
    std::ranges::copy(call.graph.HeldBy(holder->id), std::back_inserter(capabilities));
  }
  // An agent's or a user's list is bounded by a quota, and is charged to its rate.
  if (call.peer.is_agent || capabilities.size() <= kViewsPerChunk) {
    return protocol::CapabilityList{Viewer(call.controller.state).View(std::move(capabilities))};
  }
  SortOldestFirst(capabilities);
  return AnyReply{.raw = StreamOf(call.controller.state, capabilities)};
}

}  // namespace

Routes CapabilityRoutes() {
  return {Query(protocol::kListCapabilities, Action::kSee, ListCapabilities),
          Command(protocol::kMint, Action::kOwn, Mint),
          Query(protocol::kGetCapability, Action::kSee, GetCapability),
          UrgentCommand(protocol::kRevoke, Action::kRevoke, Revoke),
          Command(protocol::kDelegate, Action::kDelegateTo, Delegate),
          Query(protocol::kRemint, Action::kRemintFor, Remint),
          Query(protocol::kVerify, Action::kUseTokenOf, Verify)};
}

}  // namespace capfence
