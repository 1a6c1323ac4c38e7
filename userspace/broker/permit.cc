#include "broker/permit.h"

#include <algorithm>

#include "broker/wire/problems.h"
#include "policy/reason.h"

namespace capfence::broker {

bool Permit::IsSettled(Occasion occasion) const {
  if (denial_) return false;
  if (answer_ && daemon_.Holds(question_.caller, *answer_) &&
      (answer_->by_connect || question_.kind != kAskTunnel))
    return true;
  return occasion == Occasion::kIdle && pause_ && daemon_.IsCurrent(question_.caller, *pause_);
}

void Permit::RequireConnect() { question_.kind = kAskTunnel; }

Result<> Permit::Take(Result<SharedAnswer> answer, Occasion occasion) {
  CF_ASSIGN(SharedAnswer taken, std::move(answer));
  const auto reason = static_cast<cf_reason>(taken->reason);
  if (reason == CF_ALLOWED) {
    answer_ = std::move(taken);
  } else if (occasion == Occasion::kIdle && (reason == CF_SUSPENDED || reason == CF_LEASE_LAPSED)) {
    pause_ = std::move(taken);
  } else {
    const bool named = taken->capability != 0;
    return Failure(Denial(NameOf(reason), ErrnoNameFor(reason),
                          named ? fmt::format("cap_{:016x}", taken->capability) : "",
                          taken->object));
  }
  return {};
}

// Both directions of a stream may be here at once, and one denial is to have one record.
Task<> Permit::Check(Occasion occasion) {
  while (!IsSettled(occasion)) {
    if (denial_) co_return Failure(*denial_);
    if (asking_) {
      co_await answered_.Wait();
      continue;
    }
    Result<SharedAnswer> answer = daemon_.Recall(question_);
    if (*answer == nullptr) {
      question_.idle = occasion == Occasion::kIdle;
      question_.quiet = occasion == Occasion::kQuiet;
      asking_ = true;
      answer = co_await daemon_.Ask(question_);
      asking_ = false;
      answered_.Notify();
    }
    if (Result<> taken = Take(std::move(answer), occasion); !taken)
      denial_ = std::move(taken.error());
  }
  CO_SUCCEED;
}

const SharedPermit* Guard::Unsettled(Occasion occasion) const {
  if (site && !site->IsSettled(occasion)) return &site;
  if (request && site->answer()->judges_requests && !request->IsSettled(occasion)) return &request;
  const auto other = std::ranges::find_if(
      others, [&](const SharedPermit& one) { return !one->IsSettled(occasion); });
  return other != others.end() ? &*other : nullptr;
}

// A commit may come while it asks about a later permit, so it starts again after each. The guard
// may be given other permits meanwhile, too.
Task<> Guard::Check(Occasion occasion) const {
  while (const SharedPermit* next = Unsettled(occasion)) {
    const SharedPermit kept = *next;
    CO_TRY(co_await kept->Check(occasion));
  }
  CO_SUCCEED;
}

bool Guard::IsDenied() const {
  const auto is_denied = [](const SharedPermit& one) { return one && one->is_denied(); };
  return is_denied(site) || is_denied(request) || std::ranges::any_of(others, is_denied);
}

}  // namespace capfence::broker
