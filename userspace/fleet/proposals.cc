#include "fleet/proposals.h"

#include <algorithm>

namespace capfence::fleet {

void ProposalQueue::Add(Proposal proposal) {
  proposal.deadline = BootNow() + 3 * context_.lease();
  const auto place =
      proposal.urgent ? std::ranges::find(queue_, false, &Proposal::urgent) : queue_.end();
  queue_.insert(place, std::move(proposal));
  context_.wake();
}

void ProposalQueue::Finish(uint64_t nonce, const Result<>& result) {
  const auto found = std::ranges::find(queue_, nonce, &Proposal::nonce);
  if (found == queue_.end()) return;
  const Done<> done = std::move(found->done);
  queue_.erase(found);
  done(result);
}

void ProposalQueue::Expire(const std::function<std::string()>& problem) {
  while (!queue_.empty()) {
    const Proposal& oldest = *std::ranges::min_element(queue_, {}, &Proposal::deadline);
    if (oldest.deadline > BootNow()) return;
    const bool sent = oldest.sent;
    const std::string cause = problem();
    Finish(oldest.nonce,
           Fail(sent ? Code::kUnconfirmed : Code::kLeaseLapsed, "the change {} the fleet's log: {}",
                sent ? "may or may not have reached" : "did not reach",
                cause.empty() ? "other hosts kept it busy" : cause));
  }
}

}  // namespace capfence::fleet
