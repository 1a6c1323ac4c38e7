// Makes sandboxes, with what they have on the host. restrictions.h suspends and destroys them.
#pragma once

#include "controller/committer.h"
#include "controller/services/trees.h"

namespace capfence {

// What a new sandbox gets from the host, besides the grants that it asks for.
struct HostOptions {
  bool base = true;
  bool scratch = false;
  Owner owner;  // Of the scratch folder.
  bool private_net = false;
  int network_of = 0;            // A process in the network namespace that a user has made for it.
  bool sees_scratch_dir = true;  // The caller has the daemon's mount there.
  Trees trees;
};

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
  Result<> AddBase(NewSandbox& request) const;
  Result<uint64_t> ProvideNetwork(const Principal& actor, const HostOptions& options) const;
  Result<Change> ProvideAndCommit(const Requester& by, NewSandbox& request,
                                  const HostOptions& options);

  const Graph& graph_;
  Committer& committer_;
  Cleanup& cleanup_;
  HostResources& resources_;
};

}  // namespace capfence
