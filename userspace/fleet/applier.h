// Brings this host's controller in line with the ledger, and answers other hosts' records. It looks
// only at the ledger as it stands, so a repeat, a reload or a crash needs no special handling.
#pragma once

#include "fleet/context.h"

namespace capfence::fleet {

// A capability as the API shows it, in JSON.
using Describe = std::function<std::string(const Capability&)>;

// The error that `host` answered with, if it refused.
Result<> CheckAnswer(const Answer& answer, std::string_view host);

class Applier {
 public:
  Applier(Context& context, Describe describe)
      : context_(context), graph_(context.graph()), describe_(std::move(describe)) {}

  // Commits all of the ledger through this host's fence. If that fails, `error` says why.
  bool CatchUp();
  const std::string& error() const { return error_; }
  Position caught_up() const { return caught_up_; }  // The head at the latest success.
  // The same, except that it stops before a binding that is deferred.
  const Mark& committed() const { return committed_; }
  // The host that asks for a first binding marks it in the commit that moves its sandboxes. If it
  // did so on reading its own record, they would be stale while it waits for the other hosts.
  void DeferBinding(EpochNumber number) { deferred_.insert(number); }
  void ResumeBinding(EpochNumber number) { deferred_.erase(number); }

  // Nothing, unless the record asks this host something. The time is kNever if it is out of touch.
  std::optional<Answer> AnswerTo(const Record& record, BootTime in_touch_since);

  // The exports that this host gave or holds, and that have ended in its own graph.
  Ids EndedHere() const;
  // Whether the ledger has as live an export that this host gave, and whose parent has ended.
  bool HasUnloggedRevocation() const;
  // An ending for what has ended here and not in the ledger, if there is any. With `forget`, it
  // also drops the revoked exports that no host can honour any longer.
  std::optional<Body> PlanCleanup(bool forget) const;
  Members Givers() const;  // Of all this host's imports, and of their ancestors.
  // Revokes the imports that came from or through any of these. If that fails, `error` says why.
  bool DropImportsOf(const Members& givers);

  // Whether the fleet has this very epoch under its number.
  bool IsShared(const Epoch& epoch) const;
  // The fence of an epoch's commit here, and how many sandboxes that moved.
  std::pair<Fence, size_t> CommitOf(EpochNumber number) const;

 private:
  Result<> CommitLedger();
  Position CommittedPosition() const;
  Result<> DropImports();
  Result<> Adopt(const SharedEpoch& epoch);
  bool IsDeferred(EpochNumber number) const;
  bool HasEnded(const Export& grant, BootTime grace) const;
  Result<Answer> Accept(const Offer& offer);
  Result<Answer> AnswerInquiry(const Inquiry& inquiry) const;

  Context& context_;
  const Graph& graph_;
  Describe describe_;
  std::map<EpochNumber, std::pair<Fence, size_t>> commits_;
  std::set<EpochNumber> deferred_;
  std::string error_;
  Position caught_up_ = 0;
  Mark committed_;
};

}  // namespace capfence::fleet
