// The daemon's verdicts on one stream, kept up to date.
#pragma once

#include <optional>

#include "broker/daemon_link.h"

namespace capfence::broker {

// Why a verdict is wanted. docs/internals/broker.md says what each does with a denial.
enum class Occasion : uint8_t { kTransfer, kIdle, kQuiet };

// Whether one thing is allowed. Once it has been denied, it stays so.
class Permit {
 public:
  Permit(DaemonLink& daemon, Question question)
      : daemon_(daemon), question_(std::move(question)), answered_(daemon.executor()) {}

  // Whether there is no need to call Check.
  bool IsSettled(Occasion occasion = Occasion::kTransfer) const;
  // Fails with `denied`. When it returns, no commit has come since the verdict.
  Task<> Check(Occasion occasion = Occasion::kTransfer);
  bool is_denied() const { return denial_.has_value(); }

  // The latest that allowed it, once Check has passed.
  const SharedAnswer& answer() const { return answer_; }
  bool IsFor(std::string_view kind, std::string_view object) const {
    return question_.kind == kind && question_.object == object;
  }
  bool asks_of_several_addresses() const { return question_.addresses.size() > 1; }
  // From now on a rule of net:http is not enough.
  void RequireConnect();

 private:
  Result<> Take(Result<SharedAnswer> answer, Occasion occasion);

  DaemonLink& daemon_;
  Question question_;
  SharedAnswer answer_;
  SharedAnswer pause_;  // A denial that may pass by itself, met while nothing was being sent.
  std::optional<Error> denial_;
  bool asking_ = false;
  Signal answered_;
};

using SharedPermit = std::shared_ptr<Permit>;

// All the permits that a transfer needs.
struct Guard {
  bool IsSettled(Occasion occasion = Occasion::kTransfer) const {
    return Unsettled(occasion) == nullptr;
  }
  Task<> Check(Occasion occasion = Occasion::kTransfer) const;
  bool IsDenied() const;

  SharedPermit site;
  SharedPermit request;  // It counts only while the site's answer says so.
  std::vector<SharedPermit> others;

 private:
  const SharedPermit* Unsettled(Occasion occasion) const;
};

}  // namespace capfence::broker
