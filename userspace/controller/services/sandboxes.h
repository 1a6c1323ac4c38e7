// Makes sandboxes, with what they have on the host. restrictions.h suspends and destroys them.
#pragma once

#include "controller/committer.h"

namespace capfence {

// What a new sandbox gets from the host, besides the grants that it asks for.
struct HostOptions {
  bool base = true;
  bool scratch = false;
  Owner owner;  // Of the scratch folder.
  bool private_net = false;
  std::vector<Scope> read_only;  // The paths of --ro,
  std::vector<Scope> trees;      // and of --rw.
};

// The daemon touches no file for an agent. As root it could read links that the agent may not, and
// a file system that hangs would hold up every other request.
inline LinkFollower LinkFollowerFor(const Principal& actor) {
  return May(actor, Action::kFollowLinks) ? FollowLinkInTime : LinkFollower();
}

class SandboxService {
 public:
  SandboxService(const Graph& graph, Committer& committer, Cleanup& cleanup,
                 HostResources& resources)
      : graph_(graph), committer_(committer), cleanup_(cleanup), resources_(resources) {}

  Result<Change> Create(const Requester& by, NewSandbox request, const HostOptions& options);
  // Those whose process has exited. Their other tasks are killed at the next tick, since finding
  // them means listing every task of the host.
  void DestroyEnded();

 private:
  Result<> AddPaths(const Principal& actor, NewSandbox& request, const HostOptions& options) const;
  Result<Change> ProvideAndCommit(const Requester& by, NewSandbox& request,
                                  const HostOptions& options);

  const Graph& graph_;
  Committer& committer_;
  Cleanup& cleanup_;
  HostResources& resources_;
};

}  // namespace capfence
