// Revokes, suspends and destroys. These can overtake whatever the main thread is doing: they go to
// the kernel and the journal first, and Committer::CatchUp brings the graph, the store and the log
// up to them. docs/internals/fence.md gives the protocol.
#pragma once

#include "controller/committer.h"

namespace capfence {

struct UrgentCommit {
  Change change;
  std::vector<CapabilityId> ended;  // As EndedBy gives them.
  std::vector<SandboxId> touched;
  bool has_tasks = false;
};

// What a restriction revoked, and all that the sandboxes which it destroyed held.
std::vector<CapabilityId> EndedBy(const Graph& graph, const Change& restriction);

class RestrictionService {
 public:
  RestrictionService(State& state, Kernel& kernel, Committer& committer, Cleanup& cleanup,
                     IdempotencyLog& idempotency)
      : state_(state),
        kernel_(kernel),
        committer_(committer),
        cleanup_(cleanup),
        idempotency_(idempotency) {}

  // On the main thread, like any other change.
  Result<Change> Commit(const Requester& by, const RestrictionRequest& request);

  // Any thread may call these two. The first puts it in force at once. It returns nothing, and
  // changes nothing, if the request has to go through Commit instead, as one that fails does. The
  // second deals with the tasks, and can take a while.
  std::optional<UrgentCommit> CommitAhead(const Requester& by, const RestrictionRequest& request);
  void Enforce(UrgentCommit& commit);

 private:
  State& state_;
  Kernel& kernel_;
  Committer& committer_;
  Cleanup& cleanup_;
  IdempotencyLog& idempotency_;
};

}  // namespace capfence
