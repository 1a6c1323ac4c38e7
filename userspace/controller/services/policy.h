// Publishes epochs, and moves sandboxes between them.
#pragma once

#include "controller/committer.h"
#include "graph/rolls.h"

namespace capfence {

struct PolicyFile {
  std::string name;
  std::string text;
};

// With `keep_filters`, sandboxes move even if their tasks' seccomp filters allow more than the new
// epoch does.
class PolicyService {
 public:
  PolicyService(const State& state, const Kernel& kernel, Committer& committer)
      : state_(state), kernel_(kernel), committer_(committer) {}

  Result<Epoch> Read(PolicyFile file) const;  // An epoch that has no number yet.
  Result<Change> Publish(const Requester& by, PolicyFile file, const Publication& request,
                         bool keep_filters);
  // What Publish would say, whatever the epoch's number.
  Result<> Try(PolicyFile file, Publication request, bool keep_filters);
  // For an epoch from the fleet's log, which has its number, text and date.
  Result<Change> Adopt(Epoch epoch, bool apply, const std::string& host);
  Result<Change> Rebind(const Requester& by, const Selection& selection,
                        std::optional<EpochNumber> epoch, bool keep_filters);

  // Its compiled seccomp filter. The pointer is good until the next call.
  Result<const std::string*> FilterOf(const Epoch& epoch);

 private:
  Result<Change> Plan(const Principal& actor, PolicyFile file, const Publication& request);
  Result<> CheckFiltersInUse(const Change& move) const;
  Result<Change> CommitMove(Change move, const std::optional<IdempotentRequest>& request,
                            bool keep_filters);

  const State& state_;
  const Kernel& kernel_;
  Committer& committer_;
  std::map<SyscallSet, std::string> filters_;
};

}  // namespace capfence
