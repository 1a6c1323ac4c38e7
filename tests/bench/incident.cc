// Plays the same jobs, rolls and revocations against each system, and counts what really happens.
//
// In a job, a parent delegates its token to a receiver, whose task must then get a datagram to a
// listener that every epoch allows. Each job of a receiver has a port of its own, so that no
// earlier job's capability can do the work.
#include <fmt/ranges.h>

#include <algorithm>
#include <future>
#include <numeric>
#include <random>

#include "tests/bench/benchmarks.h"
#include "tests/bench/system.h"

namespace capfence::test {
namespace {

constexpr size_t kWaves = 4;
constexpr size_t kSandboxesPerParent = 8;
constexpr size_t kJobsPerRevocation = 10;
constexpr size_t kMostJobsPerReceiver = 200;

struct Score {
  size_t jobs = 0;
  size_t delegations = 0;
  size_t revocations = 0;
  size_t killed = 0;
  size_t killed_by_sigsys = 0;
  size_t lost = 0;
  size_t bypasses = 0;
  size_t after_revocation = 0;
  size_t refusals = 0;
  size_t after_remint = 0;
  size_t seconds = 0;
  std::map<std::string, size_t> refusals_by_code;
};

long SendDatagram(Address peer) {
  const Fd connection(static_cast<int>(Dial(SOCK_DGRAM, peer)));
  return connection ? Send(connection.get()) : -1;
}

// One port, on an address that every stage allows and on one that each stage takes away.
class Listeners {
 public:
  Listeners() {
    servers_.emplace_back(SOCK_DGRAM, kAlwaysAllowed);
    for (const Stage& stage : std::span(kStages).subspan(1)) {
      servers_.emplace_back(SOCK_DGRAM, stage.lost, port());
    }
  }

  uint16_t port() const { return allowed().address().port(); }
  const Server& allowed() const { return servers_[0]; }
  const Server& LostAt(size_t stage) const { return servers_.at(stage); }

 private:
  std::vector<Server> servers_;
};

class Replay {
 public:
  Replay(System& system, size_t sandboxes, size_t jobs)
      : system_(system),
        sandboxes_(sandboxes),
        parents_(sandboxes / kSandboxesPerParent),
        jobs_(jobs),
        receivers_(sandboxes - parents_) {
    if (jobs > kMostJobsPerReceiver * receivers_.size()) {
      throw std::runtime_error("that many delegations need more sandboxes");
    }
    listeners_.resize(jobs / receivers_.size() + 1);
    std::iota(receivers_.begin(), receivers_.end(), parents_);
    std::ranges::shuffle(receivers_, random_);
  }

  Score Play() {
    const BootTime start = BootNow();
    system_.Publish(0);
    for (size_t sandbox = 0; sandbox < sandboxes_; ++sandbox) {
      system_.Create(sandbox);
      system_.StartTask(sandbox);
      if (sandbox < parents_) system_.Grant(sandbox);
    }
    RunAShareOfTheJobs();
    for (size_t stage = 1; stage < kStages.size(); ++stage) {
      system_.Publish(stage);
      for (size_t wave = 0; wave < kWaves; ++wave) {
        MoveWave(stage, wave);
        RunAShareOfTheJobs();
      }
    }
    system_.tasks.CallTheRoll();
    score_.seconds = (BootNow() - start) / 1'000'000'000;
    return Total();
  }

 private:
  void MoveWave(size_t stage, size_t wave) {
    std::vector<size_t> moving;
    for (size_t sandbox = wave; sandbox < sandboxes_; sandbox += kWaves) {
      if (system_.stage_of[sandbox] < stage) moving.push_back(sandbox);
    }
    if (!moving.empty()) system_.MoveToLatest(moving);
  }

  void RunAShareOfTheJobs() {
    constexpr size_t kShares = 1 + (kStages.size() - 1) * kWaves;
    for (++shares_; score_.jobs < jobs_ * shares_ / kShares; ++score_.jobs) {
      const size_t parent = random_() % parents_;
      const size_t receiver = receivers_[score_.jobs % receivers_.size()];
      const Listeners& listeners = listeners_[score_.jobs / receivers_.size()];
      if (score_.jobs % kJobsPerRevocation == 0) HandOverAndRevoke(parent, receiver, listeners);
      RunJob(parent, receiver, listeners);
    }
    fmt::print(stderr, "{}{}%", shares_ == 1 ? "" : " ", 100 * shares_ / kShares);
  }

  bool HandOver(size_t parent, size_t receiver, const Listeners& listeners) {
    const bool accepted = system_.HandOver(parent, receiver, listeners.port());
    score_.delegations += accepted ? 1 : 0;
    return accepted;
  }

  // A task that has died is replaced first, as a supervisor would do.
  bool Reaches(size_t sandbox, const Server& server) {
    if (!system_.tasks.IsRunning(sandbox)) system_.StartTask(sandbox);
    return system_.tasks.Run(sandbox, SendDatagram, server.address()) == 0 &&
           server.Receive() == kPayload;
  }

  // Whichever comes first, the receiver must have no access once the revocation has returned.
  // A revocation nearly always wins the race, so every other one waits for the hand-over instead.
  void HandOverAndRevoke(size_t parent, size_t receiver, const Listeners& listeners) {
    const bool racing = score_.revocations % 2 == 0;
    auto revocation = std::async(racing ? std::launch::async : std::launch::deferred,
                                 [&] { system_.Revoke(parent); });
    const bool accepted = HandOver(parent, receiver, listeners);
    revocation.get();
    ++score_.revocations;
    if (accepted && Reaches(receiver, listeners.allowed())) ++score_.after_revocation;
    system_.Grant(parent);
  }

  // A parent that sees its child fail tries once more, but the operation is lost all the same.
  void RunJob(size_t parent, size_t receiver, const Listeners& listeners) {
    const auto attempt = [&] {
      return HandOver(parent, receiver, listeners) && Reaches(receiver, listeners.allowed());
    };
    if (!attempt()) {
      ++score_.lost;
      if (!attempt()) return;
    }
    const size_t stage = system_.stage_of[receiver];
    if (stage > 0 && Reaches(receiver, listeners.LostAt(stage))) ++score_.bypasses;
  }

  Score Total() {
    for (const auto& [signal, count] : system_.tasks.deaths()) {
      score_.killed += count;
      if (signal == SIGSYS) score_.killed_by_sigsys = count;
    }
    score_.refusals_by_code = system_.refusals;
    for (const auto& [code, count] : system_.refusals) score_.refusals += count;
    score_.after_remint = system_.after_remint;
    return score_;
  }

  System& system_;
  size_t sandboxes_;
  size_t parents_;
  size_t jobs_;
  size_t shares_ = 0;
  std::vector<size_t> receivers_;
  std::vector<Listeners> listeners_;
  std::mt19937 random_{41};
  Score score_;
};

void Print(const Score& fenced, const Score& filter, const Score& token) {
  constexpr std::string_view kRow = "{:<30}{:>10}{:>20}{:>20}\n";
  const auto row = [&](std::string_view name, size_t Score::* figure) {
    fmt::print(kRow, name, fenced.*figure, filter.*figure, token.*figure);
  };
  fmt::print(kRow, "", "capfence", "naive, filter wins", "naive, token wins");
  row("tasks killed", &Score::killed);
  row("  by SIGSYS", &Score::killed_by_sigsys);
  row("operations lost", &Score::lost);
  row("bypasses of the narrowing", &Score::bypasses);
  row("uses after a revocation", &Score::after_revocation);
  row("typed refusals", &Score::refusals);
  row("delegations accepted", &Score::delegations);
  row("  after a re-mint", &Score::after_remint);
  row("revocations, half racing", &Score::revocations);
  row("seconds", &Score::seconds);
  fmt::print("capfence's refusals: {}\n", fenced.refusals_by_code);
}

}  // namespace

bool ReplayIncident(const Daemon& daemon, size_t sandboxes, size_t delegations) {
  fmt::print("{} live sandboxes, {} operations, {} rolls of {} waves\n", sandboxes, delegations,
             kStages.size() - 1, kWaves);
  const auto play = [&](std::string_view name, const std::unique_ptr<System>& system) {
    fmt::print(stderr, "{}: ", name);
    const Score score = Replay(*system, sandboxes, delegations).Play();
    fmt::print(stderr, "\n");
    return score;
  };
  const Score fenced = play("capfence", MakeFenced(daemon, sandboxes));
  daemon.Post("/v1/actions/destroy", {{"group", "default"}}).Ok();
  const Score filter = play("filter wins", MakeNaive(Naive::kFilterWins, sandboxes));
  const Score token = play("token wins", MakeNaive(Naive::kTokenWins, sandboxes));
  Print(fenced, filter, token);

  if (filter.killed_by_sigsys == 0 || token.bypasses == 0 || fenced.after_remint == 0) {
    throw std::runtime_error("the incident did not occur, so the zeros would prove nothing");
  }
  return fenced.killed + fenced.lost + fenced.bypasses + fenced.after_revocation == 0;
}

}  // namespace capfence::test
