#include "fleet/waiter.h"

#include <algorithm>

namespace capfence::fleet {

void Waiter::Await(std::function<Members()> pending, BootTime timeout, Done<> done, bool scan_now) {
  constexpr BootTime kFirstScan = 100'000'000;  // A healthy fleet has answered by then.
  const BootTime now = BootNow();
  waits_.push_back({std::move(pending), std::move(done), now + timeout,
                    scan_now ? now : now + kFirstScan, kFirstScan});
  context_.wake();
}

BootTime Waiter::Timeout() const {
  BootTime longest = context_.lease();
  for (const auto& [id, member] : context_.ledger().members) {
    longest = std::max(longest, member.lease_ms * 1'000'000);
  }
  return 3 * longest;
}

void Waiter::Step() {
  for (auto wait = waits_.begin(); wait != waits_.end();) {
    const BootTime now = BootNow();
    const Members pending = wait->pending();
    if (pending.empty() || now >= wait->deadline) {
      const Done<> done = std::move(wait->done);
      wait = waits_.erase(wait);
      done(pending.empty() ? Result<>() : TimedOut(pending));
      continue;
    }
    if (now >= wait->next_scan) {
      wait->next_scan = now + wait->interval;
      wait->interval = std::min(2 * wait->interval, context_.sync_interval() / 2);
      context_.ScanNow();
    }
    ++wait;
  }
}

Failure Waiter::TimedOut(const Members& pending) const {
  const std::vector<std::string> names = NamesOf(context_.ledger(), pending);
  const std::string problem = session_.Problem();
  return MakeFailure(Code::kUnconfirmed,
                     fmt::format("there is no word from {}{}{}", ListNames(names),
                                 problem.empty() ? "" : ": ", problem),
                     {{"hosts", names}});
}

Members Waiter::Pending() const {
  Members pending;
  for (const Wait& wait : waits_) pending.merge(wait.pending());
  return pending;
}

Members Waiter::Behind(Position position) const {
  Members behind;
  for (const auto& [id, member] : context_.ledger().members) {
    if (id != context_.self() && !context_.peers.IsPast(id, position)) behind.insert(id);
  }
  return behind;
}

AffectedHosts Waiter::Classify(const std::map<MemberId, Position>& needed) const {
  const Ledger& ledger = context_.ledger();
  Members committed;
  Members lapsed;
  for (const auto& [id, position] : needed) {
    if (!ledger.members.contains(id)) continue;
    const bool has_committed = id == context_.self() || context_.peers.HasCommitted(id, position);
    (has_committed ? committed : lapsed).insert(id);
  }
  return {NamesOf(ledger, committed), NamesOf(ledger, lapsed)};
}

void Waiter::Ask(MemberId whom, std::function<Plan()> plan, const Done<Answers>& done) {
  Proposal question{std::move(plan)};
  const uint64_t nonce = question.nonce;
  answers_[nonce];
  const auto finish = [this, nonce, done](const Result<>& result) {
    Answers answers = std::move(answers_.extract(nonce).mapped());
    done(result.map([&] { return std::move(answers); }));
  };
  question.done = [this, whom, nonce, finish](const Result<>& appended) {
    const Member* own = context_.replica.own_entry();
    if (!appended || own == nullptr || own->wrote_nonce != nonce) return finish(appended);
    Members asked;
    for (const auto& [id, member] : context_.ledger().members) {
      if (id != context_.self() && (whom == 0 || id == whom)) asked.insert(id);
    }
    const auto unanswered = [this, asked, nonce, position = own->wrote_at] {
      Members left = asked;
      std::erase_if(left, [&](MemberId id) {
        return answers_.at(nonce).contains(id) || !context_.ledger().members.contains(id) ||
               context_.peers.Of(id).must_commit >= position;
      });
      return left;
    };
    Await(unanswered, Timeout() * 2 / 3, finish);
  };
  session_.Propose(std::move(question));
}

void Waiter::AskOne(MemberId whom, std::function<Plan()> plan, const Done<Answer>& done) {
  Ask(whom, std::move(plan),
      [whom, done, host = NameOf(context_.ledger(), whom)](const Result<Answers>& answers) {
        if (!answers) return done(Failure(answers.error()));
        const auto answer = answers->find(whom);
        if (answer == answers->end()) {
          return done(MakeFailure(Code::kHostUnreachable,
                                  fmt::format("host {} is out of touch with the fleet", host),
                                  {{"host", host}}));
        }
        done(CheckAnswer(answer->second, host).map([&] { return answer->second; }));
      });
}

void Waiter::OnAnswer(const Message& message) {
  const auto open = answers_.find(message.nonce);
  if (open == answers_.end()) return;
  const auto answer =
      Decode<Answer>(context_.replica.signer().Decrypt(message.answer).value_or(""));
  if (answer) open->second.emplace(message.from, *answer);
}

}  // namespace capfence::fleet
