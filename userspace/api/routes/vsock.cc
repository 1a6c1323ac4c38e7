// Binds a microVM's guest to a sandbox.
#include "api/route.h"
#include "api/views.h"
#include "base/text.h"

namespace capfence {
namespace {

Result<Vsock> VsockOf(const protocol::VsockRequest& request) {
  constexpr uint64_t kFirstCid = 3;  // Those below are the hypervisor's and the host's.
  const auto& [cid, path, uid, gid] = std::tie(request.cid, request.path, request.uid, request.gid);
  if (cid && path) return Fail(Code::kBadRequest, "give a CID or a path, not both");
  if (!cid && !path) return Vsock();
  if (cid && (*cid < kFirstCid || *cid >= UINT32_MAX)) {
    return Fail(Code::kBadRequest, "a guest's CID is from {} to {}", kFirstCid, UINT32_MAX - 1);
  }
  if (uid.value_or(UINT32_MAX) >= UINT32_MAX || gid.value_or(UINT32_MAX) >= UINT32_MAX) {
    return Fail(Code::kBadRequest,
                "give the uid and the gid that the guest is to use host files as");
  }
  Vsock vsock{static_cast<uint32_t>(cid.value_or(0)), "", static_cast<uint32_t>(*uid),
              static_cast<uint32_t>(*gid)};
  if (!path) return vsock;
  CF_ASSIGN(const PathScope written, MakePathScope(Unescape(*path)));
  const size_t slash = written.path.rfind('/');
  CF_ASSIGN(const auto spellings,
            SpellingsOf(written.path.substr(0, std::max<size_t>(slash, 1)), FollowLinkInTime));
  const std::string& folder = spellings.back();
  vsock.path = (folder == "/" ? "" : folder) + written.path.substr(slash);
  return vsock;
}

// It replaces the sandbox's binding. No two sandboxes can have the same CID or path.
Result<Change> PlanVsock(const Graph& graph, const Principal& actor, const Sandbox& sandbox,
                         const Vsock& vsock) {
  for (const Sandbox* other : graph.LiveSandboxes()) {
    if (vsock.bound() && other != &sandbox && other->vsock.cid == vsock.cid &&
        other->vsock.path == vsock.path) {
      return Fail(Code::kNameTaken, "that {} is bound to sandbox {}",
                  vsock.cid != 0 ? "CID" : "path", other->name);
    }
  }
  Change change = graph.NewChange(ChangeKind::kBindVsock, actor);
  change.only_restricts = !vsock.bound();
  change.sandboxes.push_back(sandbox);
  change.sandboxes.back().vsock = vsock;
  change.facts = FactsOf(sandbox);
  if (vsock.cid != 0) change.facts.push_back({"cid", vsock.cid});
  if (!vsock.path.empty()) change.facts.push_back({"path", Escape(vsock.path)});
  if (vsock.bound()) change.facts.push_back({"uid", vsock.uid});
  if (vsock.path.empty() ||
      Judge(graph, sandbox, Class::kFsWrite, PathScope{vsock.path}, false, BootNow()).allowed())
    return change;
  // The VMM binds that path itself, for the host's connections to the guest.
  const GrantSet of_socket{.implied = {{Class::kFsWrite, PathScope{vsock.path}}}};
  CF_ASSIGN(change.minted, MakeCapabilities(graph, sandbox, of_socket, BootNow(), true));
  change.facts.push_back(GrantsFact(change.minted));
  return change;
}

Reply<protocol::VsockBinding> BindVsock(const Call& call, const protocol::VsockRequest& request) {
  CF_ASSIGN(const Vsock vsock, VsockOf(request));
  CF_ASSIGN(const Sandbox* sandbox, FindSandbox(call.graph, call.actor, request.name));
  CF_ASSIGN(Change plan, PlanVsock(call.graph, call.actor, *sandbox, vsock));
  CF_TRY(call.backend.listeners->OpenVsock(plan.sandboxes.front()));
  const auto render = [&](const Change& change) {
    return protocol::VsockBinding{Viewer(call.controller.state).View(change.sandboxes.front()),
                                  call.backend.listeners->vsock_port(), change.fence};
  };
  return CommitPlan(call, render, std::move(plan));
}

}  // namespace

Routes VsockRoutes() { return {Command(protocol::kBindVsock, Action::kAdminister, BindVsock)}; }

}  // namespace capfence
