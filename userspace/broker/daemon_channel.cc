#include "broker/daemon_channel.h"

#include <sys/socket.h>

#include "broker/heads.h"

namespace capfence::broker {
namespace {

uint64_t Load(const __u64& word) { return __atomic_load_n(&word, __ATOMIC_SEQ_CST); }

}  // namespace

Result<Answer> Authority::Ask(const Question& question) {
  const std::lock_guard lock(mutex_);
  Answer answer;
  if (TEMP_FAILURE_RETRY(send(kQuestionsFd, &question, sizeof(question), MSG_NOSIGNAL)) < 0 ||
      TEMP_FAILURE_RETRY(recv(kQuestionsFd, &answer, sizeof(answer), 0)) != sizeof(answer)) {
    return Fail(Code::kNoDaemon, "capfenced has stopped");
  }
  return answer;
}

Error Authority::ReportLimit(const Arrival& arrival, std::string detail) {
  std::ignore = Ask({arrival.caller});
  Error error = Denial("limit", "EPERM", "", "");
  error.detail = std::move(detail);
  return error;
}

bool Authority::IsGone(const Arrival& arrival) const {
  const cf_sandbox& entry = sandboxes_[arrival.slot];
  return Load(entry.id) != arrival.caller.sandbox_id || Load(entry.destroyed_at) != kNever;
}

bool Authority::Holds(const Arrival& arrival, const Answer& answer) const {
  const cf_sandbox& entry = sandboxes_[arrival.slot];
  return answer.reason.Get().empty() && BootNow() < answer.until &&
         Load(entry.changed) <= answer.fence && Load(entry.id) == arrival.caller.sandbox_id;
}

Permit::Permit(Authority& authority, const Arrival& arrival, const Scope& destination)
    : authority_(authority), arrival_(arrival), question_{arrival.caller} {
  question_.destination.Set(FormatScope(destination));
}

Result<> Permit::Check() {
  if (authority_.Holds(arrival_, answer_)) return {};
  CF_ASSIGN(answer_, authority_.Ask(question_));
  if (answer_.reason.Get().empty()) return {};
  const bool named = answer_.capability != 0;
  return Failure(Denial(answer_.reason.Get(), named ? "EACCES" : "EPERM",
                        named ? fmt::format("cap_{:016x}", answer_.capability) : "",
                        question_.destination.Get()));
}

Result<std::vector<NetScope>> Permit::Choose(const std::vector<NetScope>& addresses) {
  const size_t count = std::min(addresses.size(), kMostAddresses);
  for (size_t i = 0; i < count; ++i) question_.addresses[i].Set(FormatScope(addresses[i]));
  answer_ = {};
  CF_TRY(Check());
  std::vector<NetScope> chosen;
  for (size_t i = 0; i < count; ++i) {
    if ((answer_.reachable >> i & 1) != 0) chosen.push_back(addresses[i]);
  }
  return chosen;
}

void Permit::Settle(const NetScope& address) {
  if (question_.addresses[0].Get() == FormatScope(address) && question_.addresses[1].Get().empty())
    return;
  question_.addresses = {};
  question_.addresses[0].Set(FormatScope(address));
  answer_ = {};
}

}  // namespace capfence::broker
