// The records that this host is waiting to append to the log.
#pragma once

#include <deque>

#include "fleet/context.h"

namespace capfence::fleet {

using Plan = Result<std::optional<Body>>;  // A record's body, or nothing if no record is needed.

struct Proposal {
  std::function<Plan()> plan;  // Called again before each attempt, with the ledger up to date.
  Done<> done;
  bool urgent = false;  // It goes before all that are not.
  uint64_t nonce = RandomNumber() | 1;
  BootTime deadline = 0;
  bool sent = false;
};

class ProposalQueue {
 public:
  explicit ProposalQueue(const Context& context) : context_(context) {}

  void Add(Proposal proposal);
  Proposal* Next() { return queue_.empty() ? nullptr : &queue_.front(); }
  void Finish(uint64_t nonce, const Result<>& result);  // Does nothing if there is no such one.
  // Fails those that have waited for three leases. `problem` gives the cause, if one is known.
  void Expire(const std::function<std::string()>& problem);

 private:
  const Context& context_;
  std::deque<Proposal> queue_;
};

}  // namespace capfence::fleet
