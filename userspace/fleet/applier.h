// Brings this host's controller in line with the ledger, and answers other hosts from it. It goes
// by the ledger as it stands, so a repeat, a reload or a crash needs no care of its own.
#pragma once

#include <functional>

#include "controller/services/fleet.h"
#include "fleet/peers.h"

namespace capfence::fleet {

// A capability as the API shows it, in JSON.
using Describe = std::function<std::string(const Capability&)>;

// An answer's refusal, if it is one.
Result<> CheckAnswer(const Answer& answer, std::string_view host);

class Applier {
 public:
  Applier(FleetService& controller, Replica& replica, Describe describe)
      : controller_(controller),
        graph_(controller.graph()),
        replica_(replica),
        describe_(std::move(describe)) {}

  // Succeeds once all of the ledger is behind this host's fence.
  Result<> CatchUp();
  // How far that has got, which is short of the head while a binding is put off.
  Position CommittedPosition() const;
  // The host that asks for a first binding marks it in the commit that moves its sandboxes, which
  // would otherwise be stale while it waits.
  void DeferBinding(EpochNumber number) { deferred_.insert(number); }
  void ResumeBinding(EpochNumber number) { deferred_.erase(number); }

  // Nothing, unless the record asks this host something. The time is kNever if it is out of touch.
  std::optional<Answer> AnswerTo(const Record& record, BootTime in_touch_since);

  // What has ended here but not in the ledger, and what the ledger need no longer list.
  Ending PlanCleanup(const Peers& peers, bool forget, BootTime grace) const;
  // This host's exports whose parents are dead, and its imports that are.
  Ids EndedHere() const;
  // Whether the ledger has one of those exports as live.
  bool HasUnloggedRevocation(BootTime grace) const;
  // Ends, for good, the imports that came from or through any of these.
  Result<> DropImportsOf(const Members& givers);
  Members Givers() const;  // Of all its imports, and of their ancestors.

  bool IsShared(const Epoch& epoch) const;
  // The fence of an epoch's commit here, and how many sandboxes that moved.
  std::pair<Fence, size_t> CommitOf(EpochNumber number) const;

 private:
  Result<> DropImports();
  Result<> Adopt(const SharedEpoch& epoch);
  bool IsDeferred(EpochNumber number) const;
  bool HasEnded(const Export& grant, BootTime grace) const;
  Result<Answer> Accept(const Offer& offer);
  Result<Answer> AnswerInquiry(const Inquiry& inquiry) const;

  FleetService& controller_;
  const Graph& graph_;
  Replica& replica_;
  Describe describe_;
  std::map<EpochNumber, std::pair<Fence, size_t>> commits_;
  std::set<EpochNumber> deferred_;
};

}  // namespace capfence::fleet
