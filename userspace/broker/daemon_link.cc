#include "broker/daemon_link.h"

#include "broker/wire/problems.h"
#include "policy/reason.h"

namespace capfence::broker {
namespace {

using namespace std::chrono_literals;

uint64_t Load(const __u64& word) { return __atomic_load_n(&word, __ATOMIC_SEQ_CST); }

std::string KeyOf(const Question& question) {
  std::string key = std::to_string(question.caller.sandbox)
                        .append(question.kind)
                        .append("\n")
                        .append(question.object);
  for (const std::string& address : question.addresses) key.append("\n").append(address);
  return key;
}

}  // namespace

void DaemonLink::SetChannel(std::shared_ptr<Channel> channel) {
  channel_ = std::move(channel);
  for (const auto& [id, pending] : pending_) Send(pending->message);
}

void DaemonLink::Send(const FromBroker& message) {
  if (channel_) channel_->Send(message);
}

void DaemonLink::Take(Answer answer) {
  const auto pending = pending_.extract(answer.id);
  if (!pending) return;
  pending.mapped()->answer = std::make_shared<const Answer>(std::move(answer));
  pending.mapped()->answered.Notify();
}

// Each question takes the daemon's time, which one family must not have all of.
Clock::time_point DaemonLink::TakeTurn(uint64_t family) {
  constexpr auto kInterval = 200us;
  constexpr auto kBurst = 500ms;
  constexpr size_t kManyFamilies = 4096;
  const Clock::time_point now = Clock::now();
  if (next_turns_.size() > kManyFamilies)
    std::erase_if(next_turns_, [&](const auto& turn) { return turn.second < now; });
  Clock::time_point& next = next_turns_[family];
  next = std::max(next, now) + kInterval;
  return next - kBurst;
}

Task<SharedAnswer> DaemonLink::Ask(Question question) {
  constexpr auto kLongestOutage = 5min;
  Pending pending{{}, Signal(executor_)};
  const Clock::time_point turn = TakeTurn(question.caller.family);
  if (turn > Clock::now()) co_await pending.answered.Wait(turn);
  const uint64_t id = question.id = ++last_id_;
  pending.message.question = std::move(question);
  pending_[id] = &pending;
  Send(pending.message);
  co_await pending.answered.Wait(Clock::now() + kLongestOutage);
  pending_.erase(id);
  if (!pending.answer) co_return Fail(Code::kNoDaemon, "capfenced has stopped");
  Remember(*pending.message.question, pending.answer);
  co_return pending.answer;
}

void DaemonLink::Remember(const Question& question, const SharedAnswer& answer) {
  constexpr size_t kMostBytes = size_t{8} << 20;
  constexpr size_t kOverhead = 512;
  // What a learning sandbox was let do must be recorded, which a quiet question leaves undone.
  if (answer->reason != CF_ALLOWED || (answer->capability == 0 && question.quiet) ||
      question.kind == kAskAddress)
    return;
  std::string key = KeyOf(question);
  remembered_bytes_ += 2 * key.size() + kOverhead;
  for (const Credential& one : answer->credentials)
    remembered_bytes_ += 2 * one.value.size() + kOverhead;
  if (remembered_bytes_ > kMostBytes) {
    remembered_.clear();
    remembered_bytes_ = 0;
  }
  remembered_[std::move(key)] = {answer, Clock::now()};
}

SharedAnswer DaemonLink::Recall(const Question& question) const {
  const auto found = remembered_.find(KeyOf(question));
  if (found == remembered_.end() || !Holds(question.caller, *found->second.answer)) return nullptr;
  // An address can become the host's own with no commit.
  const bool is_old =
      !question.addresses.empty() && is_connected() && Clock::now() > found->second.asked + 1s;
  return is_old ? nullptr : found->second.answer;
}

Error DaemonLink::ReportLimit(const Caller& caller, std::string detail) {
  if (TakeTurn(caller.family) <= Clock::now())
    Send({.question = Question{.caller = caller, .kind = kAskLimit}});
  Error error = Denial(NameOf(CF_LIMIT), ErrnoNameFor(CF_LIMIT), "", "");
  error.detail = std::move(detail);
  return error;
}

bool DaemonLink::IsCurrent(const Caller& caller, const Answer& answer) const {
  const cf_sandbox& entry = sandboxes_[caller.slot];
  return Load(entry.changed) <= answer.fence && Load(entry.id) == caller.sandbox;
}

bool DaemonLink::Holds(const Caller& caller, const Answer& answer) const {
  return answer.reason == CF_ALLOWED && IsCurrent(caller, answer) &&
         (answer.until == kNever || BootNow() < answer.until);
}

}  // namespace capfence::broker
