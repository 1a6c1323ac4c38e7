#include "broker/daemon_channel.h"

#include <sys/socket.h>

#include "broker/heads.h"
#include "policy/reason.h"

namespace capfence::broker {
namespace {

uint64_t Load(const __u64& word) { return __atomic_load_n(&word, __ATOMIC_SEQ_CST); }

}  // namespace

Result<Answer> DaemonChannel::Ask(const Question& question) {
  const std::lock_guard lock(mutex_);
  Answer answer;
  if (TEMP_FAILURE_RETRY(send(kQuestionsFd, &question, sizeof(question), MSG_NOSIGNAL)) < 0 ||
      TEMP_FAILURE_RETRY(recv(kQuestionsFd, &answer, sizeof(answer), 0)) != sizeof(answer)) {
    return Fail(Code::kNoDaemon, "capfenced has stopped");
  }
  return answer;
}

Error DaemonChannel::ReportLimit(const AcceptedConnection& accepted, std::string detail) {
  std::ignore = Ask({accepted.caller});
  Error error = Denial(NameOf(CF_LIMIT), ErrnoNameFor(CF_LIMIT), "", "");
  error.detail = std::move(detail);
  return error;
}

bool DaemonChannel::IsGone(const AcceptedConnection& accepted) const {
  const cf_sandbox& entry = sandboxes_[accepted.slot];
  return Load(entry.id) != accepted.caller.sandbox_id || Load(entry.destroyed_at) != kNever;
}

bool DaemonChannel::Holds(const AcceptedConnection& accepted, const Answer& answer) const {
  const cf_sandbox& entry = sandboxes_[accepted.slot];
  return answer.reason == CF_ALLOWED && BootNow() < answer.until &&
         Load(entry.changed) <= answer.fence && Load(entry.id) == accepted.caller.sandbox_id;
}

Permit::Permit(DaemonChannel& daemon, const AcceptedConnection& accepted, const Scope& destination)
    : daemon_(daemon), accepted_(accepted), question_{accepted.caller} {
  question_.destination.Set(FormatScope(destination));
}

Result<> Permit::Check() {
  if (daemon_.Holds(accepted_, answer_)) return {};
  CF_ASSIGN(answer_, daemon_.Ask(question_));
  if (answer_.reason == CF_ALLOWED) return {};
  const bool named = answer_.capability != 0;
  return Failure(Denial(NameOf(answer_.reason), ErrnoNameFor(answer_.reason),
                        named ? fmt::format("cap_{:016x}", answer_.capability) : "",
                        question_.destination.Get()));
}

Result<std::vector<NetScope>> Permit::AllowedAddresses(const std::vector<NetScope>& addresses) {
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

void Permit::SetPeer(const NetScope& address) {
  if (question_.addresses[0].Get() == FormatScope(address) && question_.addresses[1].Get().empty())
    return;
  question_.addresses = {};
  question_.addresses[0].Set(FormatScope(address));
  answer_ = {};
}

}  // namespace capfence::broker
