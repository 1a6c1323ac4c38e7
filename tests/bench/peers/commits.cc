// Commits, timed from outside the daemon's socket. What is compared is interleaved, so that the
// machine's noise falls on both. Each counter is named WORK/SYSTEM, and is in nanoseconds.
#include <benchmark/benchmark.h>

#include <algorithm>

#include "graph/crypto.h"
#include "store/database.h"
#include "tests/bench/native.h"

namespace capfence::test {
namespace {

// CAPFENCE_BENCH_QUICK only shows that it all runs.
size_t Scaled(size_t count) {
  return getenv("CAPFENCE_BENCH_QUICK") != nullptr ? std::max<size_t>(count / 100, 3) : count;
}

class Host {
 public:
  Host() {
    Create("parent");
    root_ = Mint();
  }

  const std::string& directory() const { return host_.daemon().directory(); }
  BootTime took() const { return api_.took(); }

  void Create(const std::string& name, size_t capabilities = 0) {
    Strings grants;
    for (size_t i = 1; i <= capabilities; ++i)
      grants.push_back(fmt::format("net:connect=10.0.0.1:{}", i));
    api_.Post("/v1/sandboxes", {{"name", name}, {"base", false}, {"grants", List(grants)}}).Ok();
  }
  Json Mint() {
    const Fields fields = {
        {"sandbox", "parent"}, {"class", "net:connect"}, {"scopes", List({"10.1.0.0/16:443"})}};
    return api_.Post("/v1/capabilities", fields).Ok();
  }
  Json Delegate(const Json& held, const std::string& to, bool remint = false) {
    const Fields fields = {{"token", held.Text("token")}, {"to", to}, {"remint", remint}};
    return api_.Post("/v1/tokens/delegate", fields).Ok();
  }
  Json Delegate(const std::string& to, bool remint = false) { return Delegate(root_, to, remint); }
  void Revoke(const Json& held) { api_.Delete("/v1/capabilities/" + held.Text("id")).Ok(); }
  // Each differs from the last, in a way that narrows no earlier one's scopes in use.
  void Publish(bool apply) {
    const std::string text = fmt::format(
        "[classes.'net:connect']\nallow = ['10.0.0.0/8', '192.168.0.1:1-{}']\n", ++epochs_);
    api_.Post("/v1/epochs", {{"text", text}, {"apply", apply}, {"force", true}}).Ok();
  }

 private:
  HooklessDaemon host_;
  Api api_{host_.daemon()};
  Json root_;
  int epochs_ = 0;
};

// The least that any durable answer costs: a process that stores each request and echoes it.
class Echo {
 public:
  explicit Echo(const std::string& path) {
    std::array<int, 2> ends{};
    Checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a socket pair");
    socket_.Reset(ends[0]);
    const Fd theirs(ends[1]);
    server_ = Checked(fork(), "fork");
    if (server_ != 0) return;
    socket_.Reset(-1);
    Database store = Checked(Database::Open(path));
    Checked(store.RunScript("CREATE TABLE requests (body BLOB)"));
    while (read(theirs.get(), message_.data(), message_.size()) > 0) {
      Checked(store.Run("INSERT INTO requests VALUES (?)", {Blob{message_}}));
      Checked(write(theirs.get(), message_.data(), message_.size()), "echo");
    }
    _exit(0);
  }
  Echo(const Echo&) = delete;
  Echo& operator=(const Echo&) = delete;
  ~Echo() {
    socket_.Reset(-1);
    AwaitExit(server_);
  }

  BootTime Time() {
    const BootTime start = BootNow();
    Checked(write(socket_.get(), message_.data(), message_.size()), "send");
    Checked(read(socket_.get(), message_.data(), message_.size()), "receive");
    return BootNow() - start;
  }

 private:
  std::string message_ = std::string(256, 'x');
  Fd socket_;
  pid_t server_ = 0;
};

void Delegation(benchmark::State& state) {
  constexpr size_t kReceivers = 10;
  Host host;
  host.Publish(true);
  const Json held = host.Mint();
  for (size_t i = 0; i < kReceivers; ++i) host.Create(fmt::format("old{}", i));
  host.Publish(false);
  for (size_t i = 0; i < kReceivers; ++i) host.Create(fmt::format("new{}", i));
  Echo echo(host.directory() + "/echo.db");
  Samples same, across, floor;
  while (state.KeepRunning()) {
    for (size_t i = 0; i < 2 * Scaled(20'000); ++i) {
      // In an order with no period, so that SQLite's checkpoints favour neither.
      const bool remint = RandomNumber() % 2 == 0;
      host.Delegate(held, fmt::format("{}{}", remint ? "new" : "old", i % kReceivers), remint);
      (remint ? across : same).Add(host.took());
      floor.Add(echo.Time());
    }
  }
  state.counters["delegate_p50/capfence"] = same.Percentile(50);
  state.counters["delegate_p50/echo"] = floor.Percentile(50);
  state.counters["remint_p99/capfence"] = across.Percentile(99);
  state.counters["remint_p99/same_epoch"] = same.Percentile(99);
}

constexpr std::array kSizes = {"small", "large"};

void AmongManyCapabilities(benchmark::State& state) {
  std::array<Host, 2> hosts;
  std::array<Samples, 2> delegations, revocations;
  for (size_t i = 0; i < 100; ++i) {
    hosts[0].Create(fmt::format("s{}", i), 1);
    hosts[1].Create(fmt::format("s{}", i), Scaled(1000));
  }
  while (state.KeepRunning()) {
    for (size_t i = 0; i < 2 * Scaled(2000); ++i) {
      Host& host = hosts.at(i % 2);
      const Json leaf = host.Delegate("s0");
      delegations.at(i % 2).Add(host.took());
      host.Revoke(leaf);
      revocations.at(i % 2).Add(host.took());
    }
  }
  for (size_t i = 0; i < 2; ++i) {
    state.counters[fmt::format("delegate_among/{}", kSizes.at(i))] =
        delegations.at(i).Percentile(50);
    state.counters[fmt::format("revoke_among/{}", kSizes.at(i))] = revocations.at(i).Percentile(50);
  }
}

BootTime RevokeSubtree(Host& host, size_t size, size_t sandboxes) {
  std::vector<Json> tree = {host.Mint()};
  while (tree.size() < size) {
    tree.push_back(
        host.Delegate(tree[(tree.size() - 1) / 10], fmt::format("s{}", tree.size() % sandboxes)));
  }
  host.Revoke(tree.front());
  return host.took();
}

void LargeCommits(benchmark::State& state) {
  std::array<Host, 2> hosts;
  std::array<Samples, 2> applies, revocations;
  const std::array<size_t, 2> factors = {1, 10};
  for (size_t i = 0; i < 2; ++i) {
    for (size_t n = 0; n < factors.at(i) * Scaled(400); ++n)
      hosts.at(i).Create(fmt::format("s{}", n), 10);
  }
  while (state.KeepRunning()) {
    for (size_t round = 0; round < 2 * 21UL; ++round) {
      hosts.at(round % 2).Publish(true);
      applies.at(round % 2).Add(hosts.at(round % 2).took());
    }
    for (size_t round = 0; round < 2 * 5UL; ++round) {
      const size_t factor = factors.at(round % 2);
      revocations.at(round % 2).Add(
          RevokeSubtree(hosts.at(round % 2), factor * Scaled(1000), factor * Scaled(400)));
    }
  }
  for (size_t i = 0; i < 2; ++i) {
    state.counters[fmt::format("apply/{}", kSizes.at(i))] = applies.at(i).Percentile(50);
    state.counters[fmt::format("revoke_subtree/{}", kSizes.at(i))] =
        revocations.at(i).Percentile(50);
  }
}

BENCHMARK(Delegation)->Iterations(1);
BENCHMARK(AmongManyCapabilities)->Iterations(1);
BENCHMARK(LargeCommits)->Iterations(1);

}  // namespace
}  // namespace capfence::test
