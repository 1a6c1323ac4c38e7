#include "fleet/fleet.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace capfence::fleet {
namespace {

// A healthy fleet has answered by then.
constexpr BootTime kFirstScan = 100'000'000;

std::string JournalPath(const std::string& state_dir) { return state_dir + "/fleet.db"; }

Result<std::vector<Endpoint>> EndpointsOf(const FleetOptions& options) {
  std::vector<Endpoint> endpoints;
  for (const std::string& url : options.urls) {
    CF_ASSIGN(endpoints.emplace_back(), ParseEndpoint(url));
    if (!endpoints.back().tls && !(options.tls.authority + options.tls.certificate).empty()) {
      return Fail(Code::kBadRequest, "{} would not use the TLS files: write https://", Quote(url));
    }
  }
  return endpoints;
}

}  // namespace

Result<> CheckOptions(const FleetOptions& options, const std::string& state_dir) {
  if (options.urls.empty()) {
    if (access(JournalPath(state_dir).c_str(), F_OK) != 0) return {};
    CF_ASSIGN(Journal journal, Journal::Open(JournalPath(state_dir)));
    CF_ASSIGN(const Journal::Contents contents, journal.Load());
    if (contents.snapshot.empty() && contents.records.empty()) return {};  // It never got in.
    return Fail(Code::kBadRequest,
                "this host is in a fleet, and without --etcd its revocations would not reach the "
                "others. To leave, run `capfence fleet remove` on another host, and delete {}",
                JournalPath(state_dir));
  }
  CF_TRY(CheckName("host", options.host_name));
  CF_TRY(EndpointsOf(options));
  CF_TRY(ReadFleetKey(options.key_file));
  return {};
}

struct Fleet::Parts {
  FleetOptions options;
  FleetService* controller;
  Replica replica;
  Describe describe;
  Dialer dial;
  std::vector<Endpoint> endpoints;
  std::function<void()> wake;
};

Result<std::unique_ptr<Fleet>> Fleet::Open(boost::asio::io_context& io, const FleetOptions& options,
                                           const std::string& state_dir, FleetService& controller,
                                           Describe describe, std::function<void()> wake) {
  CF_ASSIGN(const std::string key, ReadFleetKey(options.key_file));
  CF_ASSIGN(std::vector<Endpoint> endpoints, EndpointsOf(options));
  CF_ASSIGN(Dialer dial, MakeDialer(io, options.tls));
  CF_ASSIGN(Replica replica, Replica::Open(Signer(key, options.prefix), JournalPath(state_dir),
                                           controller.incarnation()));
  if (replica.head().position == 0 && controller.graph().lease() != 0) {
    return Fail(Code::kBadRequest,
                "the pinned maps have been in a fleet, but {} no longer says what this host gave "
                "to others: restore it, or run `capfenced --unload`",
                JournalPath(state_dir));
  }
  return std::unique_ptr<Fleet>(
      new Fleet({options, &controller, std::move(replica), std::move(describe), std::move(dial),
                 std::move(endpoints), std::move(wake)}));
}

// Two members of etcd can stay silent in turn, and the third still be in time for the lease.
Fleet::Fleet(Parts parts)
    : options_(std::move(parts.options)),
      controller_(*parts.controller),
      graph_(controller_.graph()),
      wake_(std::move(parts.wake)),
      replica_(std::move(parts.replica)),
      applier_(controller_, replica_, std::move(parts.describe)),
      etcd_(std::move(parts.dial), std::move(parts.endpoints), options_.lease / 4),
      session_(options_, controller_, replica_, applier_, etcd_,
               {wake_,
                [this](const Message& message) {
                  const auto open = answers_.find(message.nonce);
                  if (open == answers_.end()) return;
                  const auto answer =
                      Decode<Answer>(replica_.signer().Decrypt(message.answer).value_or(""));
                  if (answer) open->second.emplace(message.from, *answer);
                }}),
      held_lease_(HoldsLease()) {
  controller_.SetGate(std::bind_front(&Fleet::CheckCommit, this));
}

Fleet::~Fleet() { controller_.SetGate(nullptr); }

void Fleet::Step() {
  NoteLease();
  if (replica_.reset() && Unreset().empty()) replica_.EndReset();
  CheckWaits();
  session_.Step();
  Tidy();
}

std::chrono::nanoseconds Fleet::StepInterval() const {
  return std::min<std::chrono::nanoseconds>(options_.lease / 50, std::chrono::milliseconds(100));
}

void Fleet::NoteLease() {
  if (std::exchange(held_lease_, HoldsLease()) == held_lease_) return;
  if (held_lease_) {
    spdlog::info("{} holds the fleet's lease, at position {}", name(), replica_.head().position);
  } else {
    ++lapses_;
    spdlog::warn("{}", CheckLease().error().detail);
  }
  controller_.Report("fleet", {{"change", held_lease_ ? "lease_held" : "lease_lapsed"},
                               {"position", replica_.head().position}});
}

Result<> Fleet::CheckLease() const {
  if (HoldsLease()) return {};
  const std::string problem = session_.Problem();
  return Fail(Code::kLeaseLapsed, "host {} is out of touch with the fleet{}{}", name(),
              problem.empty() ? "" : ": ", problem);
}

Result<> Fleet::CheckCommit(const Change& change) {
  const FleetNeeds needs = change.fleet_needs();
  // An agent learns nothing of the fleet, and its child takes an epoch that is bound already.
  if (change.actor.is_agent()) {
    if (needs == FleetNeeds::kNothing || HoldsLease()) return {};
    return Fail(Code::kLeaseLapsed, "this host is out of touch with the fleet");
  }
  switch (needs) {
    case FleetNeeds::kNothing:
      return {};
    case FleetNeeds::kLease:
      return CheckLease();
    case FleetNeeds::kLeaseAndBinding:
      CF_TRY(CheckLease());
      break;
    case FleetNeeds::kBinding:
      break;
  }
  return CheckBinding(change.sandboxes.front().epoch);
}

void Fleet::Await(std::function<Members()> pending, BootTime patience, Done<> done, bool scan_now) {
  const BootTime now = BootNow();
  waits_.push_back({std::move(pending), std::move(done), now + patience,
                    scan_now ? now : now + kFirstScan, kFirstScan});
  wake_();
}

void Fleet::CheckWaits() {
  for (auto wait = waits_.begin(); wait != waits_.end();) {
    const BootTime now = BootNow();
    const Members pending = wait->pending();
    if (!pending.empty() && now < wait->deadline) {
      if (now >= wait->next_scan) {
        wait->next_scan = now + wait->interval;
        wait->interval = std::min(2 * wait->interval, session_.beat() / 2);
        session_.Scan();
      }
      ++wait;
      continue;
    }
    const Done<> done = std::move(wait->done);
    wait = waits_.erase(wait);
    if (pending.empty()) {
      done({});
      continue;
    }
    const std::vector<std::string> names = NamesOf(ledger(), pending);
    const std::string problem = session_.Problem();
    done(MakeFailure(Code::kUnconfirmed,
                     fmt::format("there is no word from {}{}{}", ListNames(names),
                                 problem.empty() ? "" : ": ", problem),
                     {{"hosts", names}}));
  }
}

Members Fleet::Behind(Position position) const {
  Members behind;
  for (const auto& [id, member] : ledger().members) {
    if (id != replica_.self() && !session_.peers().IsPast(id, position)) behind.insert(id);
  }
  return behind;
}

AffectedHosts Fleet::SpreadOf(const std::map<MemberId, Position>& needed) const {
  Members committed;
  Members lapsed;
  for (const auto& [id, position] : needed) {
    if (!ledger().members.contains(id)) continue;
    (id == replica_.self() || session_.peers().HasCommitted(id, position) ? committed : lapsed)
        .insert(id);
  }
  return {NamesOf(ledger(), committed), NamesOf(ledger(), lapsed)};
}

void Fleet::Ask(MemberId whom, std::function<Plan()> plan, const Done<Answers>& done) {
  Proposal question{std::move(plan)};
  const uint64_t nonce = question.nonce;
  answers_[nonce];
  const auto finish = [this, nonce, done](const Result<>& result) {
    Answers answers = std::move(answers_.extract(nonce).mapped());
    done(result.map([&] { return std::move(answers); }));
  };
  question.done = [this, whom, nonce, finish](const Result<>& appended) {
    const Member* own = replica_.own_entry();
    if (!appended || own == nullptr || own->wrote_nonce != nonce) return finish(appended);
    Members asked;
    for (const auto& [id, member] : ledger().members) {
      if (id != replica_.self() && (whom == 0 || id == whom)) asked.insert(id);
    }
    const auto silent = [this, asked, nonce, position = own->wrote_at] {
      Members left = asked;
      std::erase_if(left, [&](MemberId id) {
        return answers_.at(nonce).contains(id) || !ledger().members.contains(id) ||
               session_.peers().Of(id).must_commit >= position;
      });
      return left;
    };
    Await(silent, session_.patience() * 2 / 3, finish);
  };
  session_.Propose(std::move(question));
}

void Fleet::AskOne(MemberId whom, std::function<Plan()> plan, const Done<Answer>& done) {
  Ask(whom, std::move(plan),
      [whom, done, host = NameOf(ledger(), whom)](const Result<Answers>& answers) {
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

}  // namespace capfence::fleet
