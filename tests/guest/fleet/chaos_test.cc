// Three etcd members and three hosts under load, while links, members and daemons fail.
//
// Each capability is for a port of its own. On every host a task tries all the ports without end,
// and notes when the latest try that succeeded began. The guest has one clock, so that can be held
// against the time at which a revoke returned.
#include <atomic>
#include <mutex>
#include <thread>

#include "tests/guest/fleet/site.h"
#include "tests/guest/races/pinned.h"

namespace capfence::test {
namespace {

constexpr size_t kHosts = 3;
constexpr uint16_t kPorts = 4096;
constexpr uint16_t kOwnPort = 1;  // Each task holds this one from its own host.

struct Board {
  std::atomic<bool> over;
  std::atomic<uint16_t> ports = kOwnPort;
  std::array<std::atomic<BootTime>, kHosts> round_began;  // Of the latest that is complete.
  std::array<std::atomic<uint64_t>, kHosts> own_failures;
  std::array<std::array<std::atomic<BootTime>, kPorts>, kHosts> used;
};

long TryAllPorts(Board* board, size_t host) {
  const Fd sender(socket(AF_INET, SOCK_DGRAM, 0));
  while (!board->over) {
    const BootTime round = BootNow();
    for (uint16_t port = kOwnPort; port <= board->ports; ++port) {
      const Address peer("127.0.0.1", port);
      const BootTime began = BootNow();
      const bool allowed = Connect(sender.get(), peer) == 0;
      if (allowed) board->used.at(host).at(port) = began;
      if (!allowed && port == kOwnPort) ++board->own_failures.at(host);
    }
    board->round_began.at(host) = round;
    usleep(100'000);
  }
  return 0;
}

// What the fleet has acknowledged.
struct History {
  std::map<uint16_t, BootTime> revoked;
  std::vector<std::pair<size_t, uint16_t>> kept;  // The holder's host, and the port.
  std::map<uint64_t, std::string> epochs;
};

class FleetChaos : public ::testing::Test {
 protected:
  void SetUp() override {
    Patiently([&] { return site.host(0).TryApply(kOpenNetwork); }).Ok();
    for (size_t i = 0; i < kHosts; ++i) {
      Daemon& host = site.host(i);
      Patiently([&] { return host.TryCreate("parent"); }).Ok();
      Patiently([&] { return host.TryCreate("task"); }).Ok();
      host.Mint("task", "net:connect", {fmt::format("127.0.0.1:{}", kOwnPort)});
      tasks_.emplace_back(host, "task").Begin(TryAllPorts, board.get(), i);
    }
  }

  void TearDown() override {
    StopLoad();
    board->over = true;
    for (size_t i = 0; i < kHosts && HasFailure(); ++i) {
      if (site.host(i).IsRunning())
        std::fprintf(stderr, "%s", site.host(i).process().Errors().c_str());
    }
  }

  void StartLoad() {
    for (size_t i = 0; i < kHosts; ++i) {
      workers_.emplace_back([this, i](const std::stop_token& stop) {
        for (size_t round = i; !stop.stop_requested() && board->ports < kPorts - 2 * kHosts;
             ++round) {
          Work(i, round, stop);
          usleep(300'000);
        }
      });
    }
  }
  void StopLoad() { workers_.clear(); }

  // Until the load has got this many more revocations through.
  void LetRun(size_t revocations) {
    const size_t target = Copy().revoked.size() + revocations;
    Await("more revocations", [&] { return Copy().revoked.size() >= target; });
  }

  void AwaitRound() {
    const BootTime now = BootNow();
    for (const auto& began : board->round_began)
      Await("a round of tries", [&] { return began > now; });
  }

  History Copy() {
    const std::lock_guard lock(mutex_);
    return history_;
  }

  Strings UsesAfterRevoke(const std::map<uint16_t, BootTime>& revoked) const {
    Strings uses;
    for (const auto& [port, returned] : revoked) {
      for (size_t i = 0; i < kHosts; ++i) {
        if (board->used.at(i).at(port) > returned)
          uses.push_back(fmt::format("{} used port {}", Site::NameOf(i), port));
      }
    }
    return uses;
  }

  Site site{3, {"8s", "8s", "8s"}};
  Shared<Board> board;

 private:
  // A daemon may be dead, and the fleet out of reach. Nothing else may go wrong.
  static std::optional<Json> Attempt(const std::function<Json()>& request) {
    Json reply;
    try {
      reply = request();
    } catch (const std::runtime_error&) {
      return std::nullopt;
    }
    if (reply.Code() == "ok") return reply;
    EXPECT_THAT(reply.Code(), ::testing::AnyOf("lease_lapsed", "host_unreachable", "unconfirmed"))
        << reply;
    return std::nullopt;
  }

  void Roll(const Daemon& host, uint16_t mark) {
    const std::string rules =
        fmt::format("# {}\n{}", mark, mark % 2 == 0 ? kOpenNetwork : ConnectOnlyTo("127.0.0.1"));
    const std::optional<Json> applied = Attempt([&] { return host.TryApply(rules); });
    if (!applied) return;
    const std::lock_guard lock(mutex_);
    EXPECT_TRUE(history_.epochs.emplace(applied->Number("epoch"), PolicyWith(rules)).second);
  }

  // A capability goes round the hosts as far as it can, and then most are revoked at the root.
  void Work(size_t index, size_t round, const std::stop_token& stop) {
    const Daemon& host = site.host(index);
    const uint16_t port = ++board->ports;
    if (round % 7 == 0) return Roll(host, port);
    const auto root = Attempt(
        [&] { return host.TryMint("parent", "net:connect", {fmt::format("127.0.0.1:{}", port)}); });
    if (!root) return;
    std::vector<size_t> holders;
    std::string id = root->Text("id");
    for (size_t at = index; holders.size() < 2;) {
      const size_t next = (at + 1 + round % 2) % kHosts;
      const auto given = Attempt([&] {
        return site.host(at).TryDelegate(id, Site::NameOf(next) + ":task", {{"remint", true}});
      });
      if (!given) break;
      id = given->Text("id");
      holders.push_back(at = next);
    }
    if (round % 5 == 0) {
      const std::lock_guard lock(mutex_);
      for (const size_t holder : holders) history_.kept.emplace_back(holder, port);
      return;
    }
    usleep(300'000);
    while (!Attempt(
        [&] { return host.Request("DELETE", "/v1/capabilities/" + root->Text("id")).body; })) {
      if (stop.stop_requested()) return;
      usleep(300'000);
    }
    const BootTime returned = BootNow();
    const std::lock_guard lock(mutex_);
    history_.revoked[port] = returned;
  }

  std::deque<Puppet> tasks_;
  std::mutex mutex_;
  History history_;
  std::vector<std::jthread> workers_;
};

TEST_F(FleetChaos, NothingIsUsedAfterARevokeAndNothingAcknowledgedIsLost) {
  // Each fault strikes a host that holds a capability, and lasts until a revoke of it has returned.
  std::map<uint16_t, BootTime> revoked;
  const auto revoke_during = [&](size_t victim, const std::function<void()>& fault) {
    const Daemon& giver = site.host((victim + 1) % kHosts);
    const uint16_t port = ++board->ports;
    const Held root = giver.Mint("parent", "net:connect", {fmt::format("127.0.0.1:{}", port)});
    Patiently([&] {
      return giver.TryDelegate(root.id, Site::NameOf(victim) + ":task", {{"remint", true}});
    }).Ok();
    Await("a use", [&] { return board->used.at(victim).at(port) != 0; });
    fault();
    Patiently([&] { return giver.Request("DELETE", "/v1/capabilities/" + root.id).body; }).Ok();
    revoked[port] = BootNow();
    return port;
  };
  StartLoad();
  LetRun(6);

  revoke_during(2, [] { Site::Cut("c"); });
  LetRun(8);
  site.Compact();
  Site::Heal("c");

  site.AwaitHealth();
  const size_t leader = site.FindLeader();
  revoke_during(0, [&] { site.KillMember(leader); });
  site.StartMember(leader);
  LetRun(3);

  revoke_during(1, [&] { site.host(1).process().Signal(SIGSTOP); });
  site.host(1).process().Signal(SIGCONT);
  LetRun(3);

  const std::string next_leader = fmt::format("e{}", site.FindLeader());
  revoke_during(0, [&] {
    site.host(0).Stop(SIGKILL);
    Site::Cut(next_leader);
  });
  site.host(0).Start();
  LetRun(3);

  const std::string second = next_leader == "e0" ? "e1" : "e0";
  Site::Cut(second);  // No quorum is left.
  for (size_t i = 0; i < kHosts; ++i) AwaitLease(site.host(i), "lapsed");
  Site::Heal(second);
  Site::Heal(next_leader);
  LetRun(6);
  StopLoad();

  site.AwaitHealth();
  const History history = Copy();
  const BootTime healed = BootNow();
  for (const auto& kept : history.kept) {
    Await(fmt::format("a use of port {}, which was never revoked", kept.second),
          [&] { return board->used.at(kept.first).at(kept.second) > healed; });
  }
  AwaitRound();
  revoked.insert(history.revoked.begin(), history.revoked.end());
  EXPECT_EQ(UsesAfterRevoke(revoked), Strings());
  ASSERT_FALSE(history.kept.empty());
  ASSERT_FALSE(history.epochs.empty());
  for (size_t i = 0; i < kHosts; ++i) {
    EXPECT_EQ(board->own_failures.at(i), 0U);
    EXPECT_GE(site.host(i).Show("task").Number("epoch"), history.epochs.rbegin()->first);
    const uint64_t latest = site.host(i).Get("/v1/status").Number("epoch");
    for (const auto& [number, text] : history.epochs) {
      const Json epoch = site.host(i).Get(fmt::format("/v1/epochs/{}", number));
      // A host that reloads gets only the latest 16.
      if (epoch.Has("text") || number + 16 > latest) {
        EXPECT_EQ(epoch.Text("text"), text);
      }
    }
  }
  std::printf("%zu revocations, %zu delegations kept, %zu epochs\n", revoked.size(),
              history.kept.size(), history.epochs.size());

  // The checker does catch a kernel that honours a lease which is over.
  const Pinned<cf_config> config(site.host(2), "cf_config", Pinned<cf_config>::Access::kWrite);
  const uint16_t port = revoke_during(2, [&] {
    site.host(2).process().Signal(SIGSTOP);
    AtomicStore(config.entries()[0].lease, kNever);
  });
  AwaitRound();
  site.host(2).process().Signal(SIGCONT);
  EXPECT_EQ(UsesAfterRevoke(revoked), Strings{fmt::format("c used port {}", port)});
}

}  // namespace
}  // namespace capfence::test
