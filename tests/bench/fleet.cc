// Revocations and rolls among more and more hosts, beside a put that as many watches wait for. The
// two are interleaved, on one etcd. docs/internals/performance.md has the method.
#include <sys/stat.h>

#include <boost/asio/io_context.hpp>
#include <deque>

#include "fleet/etcd.h"
#include "graph/crypto.h"
#include "tests/bench/benchmarks.h"
#include "tests/bench/native.h"
#include "tests/bench/peers/probes.h"

namespace capfence::test {
namespace {

constexpr size_t kMembers = 3;

std::string UrlOf(size_t member, int base) {
  return fmt::format("http://127.0.0.1:{}", base + member);
}

class Cluster {
 public:
  Cluster() {
    std::string peers;
    for (size_t i = 0; i < kMembers; ++i) {
      peers += fmt::format("{}e{}={}", i > 0 ? "," : "", i, UrlOf(i, 2390));
      urls_ += (i > 0 ? "," : "") + UrlOf(i, 2370);
    }
    for (size_t i = 0; i < kMembers; ++i) {
      members_.emplace_back(Strings{
          "etcd", fmt::format("--name=e{}", i), fmt::format("--data-dir={}/e{}", directory_, i),
          "--initial-cluster=" + peers, "--listen-client-urls=" + UrlOf(i, 2370),
          "--advertise-client-urls=" + UrlOf(i, 2370), "--listen-peer-urls=" + UrlOf(i, 2390),
          "--initial-advertise-peer-urls=" + UrlOf(i, 2390)});
    }
    for (const Process& member : members_) {
      Await("etcd",
            [&] { return member.Errors().find("ready to serve client") != std::string::npos; });
    }
    WriteFile(KeyPath(), RandomBytes(32));
    Checked(chmod(KeyPath().c_str(), 0600), "make the key private");
  }
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;
  ~Cluster() {
    members_.clear();
    std::error_code ignored;
    std::filesystem::remove_all(directory_, ignored);
  }

  std::string KeyPath() const { return directory_ + "/key"; }
  const std::string& urls() const { return urls_; }

  BootTime CpuTime() const {
    BootTime sum = 0;
    for (const Process& member : members_) {
      clockid_t clock = 0;
      timespec used{};
      if (clock_getcpuclockid(member.pid(), &clock) != 0)
        throw std::runtime_error("etcd has ended");
      Checked(clock_gettime(clock, &used), "read etcd's CPU time");
      sum += used.tv_sec * 1'000'000'000 + used.tv_nsec;
    }
    return sum;
  }

 private:
  std::string directory_ = MakeTemporaryDirectory();
  std::string urls_;
  std::deque<Process> members_;
};

// One put, until each of its watches has told of it. They use the daemon's own client.
class Bare {
 public:
  Bare(std::string key, size_t watches) : key_(std::move(key)) {
    const fleet::Dialer dial = Checked(fleet::MakeDialer(io_, {}));
    const auto client = [&](size_t index) -> fleet::Etcd& {
      const std::vector member = {Checked(fleet::ParseEndpoint(UrlOf(index % kMembers, 2370)))};
      return clients_.emplace_back(dial, member, std::chrono::seconds(60));
    };
    for (size_t i = 0; i < kMembers; ++i) client(i);
    for (size_t i = 0; i < watches; ++i) {
      fleet::Etcd& etcd = client(i + 1);
      etcd.Watch(key_, [this](const std::vector<fleet::Entry>&) { ++told_; });
      fleet::Transaction read;
      read.then.Get(key_);
      etcd.Run(read.Text(), [](const Result<fleet::Outcome>& outcome) { Checked(outcome); });
    }
    while (told_ < watches) io_.run_one();
  }

  BootTime Time() {
    fleet::Transaction put;
    put.then.Put(key_, std::string(256, 'x'));
    const size_t all = told_ + clients_.size() - kMembers;
    bool answered = false;
    const BootTime start = BootNow();
    clients_[++puts_ % kMembers].Run(put.Text(), [&](const Result<fleet::Outcome>& outcome) {
      answered = Checked(outcome).succeeded;
    });
    while (told_ < all) io_.run_one();
    const BootTime took = BootNow() - start;
    while (!answered) io_.run_one();
    return took;
  }

 private:
  std::string key_;
  boost::asio::io_context io_;
  std::deque<fleet::Etcd> clients_;
  size_t told_ = 0;
  size_t puts_ = 0;
};

class Hosts {
 public:
  explicit Hosts(const Cluster& cluster) : cluster_(cluster) {}

  void GrowTo(size_t count) {
    while (daemons_.size() < count) {
      const HooklessDaemon& host = daemons_.emplace_back(
          Strings{"--etcd=" + cluster_.urls(), "--fleet-key=" + cluster_.KeyPath(),
                  fmt::format("--host-name=h{}", daemons_.size()), "--max-sandboxes=64",
                  "--max-scopes=8192"});
      Await("a lease", [&] { return host.daemon().Get("/v1/fleet")["lease"] == "held"; });
      apis_.emplace_back(host.daemon())
          .Post("/v1/sandboxes", {{"name", "agent"}, {"base", false}})
          .Ok();
    }
  }

  // From any host, of a capability that the next `holders` hosts were given.
  BootTime Revoke(size_t holders, Samples& delegations) {
    Api& api = Next();
    const Json root =
        api.Post("/v1/capabilities", {{"sandbox", "agent"}, {"class", "net:raw"}}).Ok();
    for (size_t i = 1; i <= holders; ++i) {
      const std::string to = fmt::format("h{}:agent", (turn_ + i) % apis_.size());
      api.Post("/v1/tokens/delegate", {{"token", root.Text("token")}, {"to", to}}).Ok();
      delegations.Add(api.took());
    }
    Settle();
    Expect(api.Delete("/v1/capabilities/" + root.Text("id")), holders);
    return api.took();
  }

  BootTime Roll() {
    Api& api = Next();
    const std::string text = fmt::format("[classes.'net:raw']\n# {}\n", RandomNumber());
    Expect(api.Post("/v1/epochs", {{"text", text}, {"apply", true}, {"force", true}}),
           apis_.size());
    return api.took();
  }

  // So that no step is timed with the tail of another.
  static void Settle() { usleep(10'000); }

 private:
  Api& Next() { return apis_[turn_ = RandomNumber() % apis_.size()]; }

  static void Expect(const Json& reply, size_t hosts) {
    if (reply.Ok().Texts("hosts").size() != hosts)
      throw std::runtime_error("a host is missing: " + reply.Dump());
  }

  const Cluster& cluster_;
  std::deque<HooklessDaemon> daemons_;
  std::deque<Api> apis_;
  size_t turn_ = 0;
};

}  // namespace

void TimeFleet(size_t most_hosts, size_t rounds) {
  const Cluster cluster;
  Hosts hosts(cluster);
  for (size_t count = 2; count <= most_hosts; count *= 2) {
    hosts.GrowTo(count);
    Bare one("/one", 1);
    Bare all("/all", count - 1);
    Samples put_one, put_all, revoke_one, revoke_all, roll, delegate;
    for (size_t i = 0; i < rounds; ++i) {
      const auto add = [](Samples& samples, BootTime time) {
        samples.Add(time);
        Hosts::Settle();
      };
      add(put_one, one.Time());
      add(revoke_one, hosts.Revoke(1, delegate));
      add(put_all, all.Time());
      add(revoke_all, hosts.Revoke(count - 1, delegate));
      add(roll, hosts.Roll());
    }
    const BootTime since = BootNow();
    const BootTime used = cluster.CpuTime();
    usleep(rounds * 100'000);
    const double busy =
        static_cast<double>(cluster.CpuTime() - used) / static_cast<double>(BootNow() - since);
    const std::string size = std::to_string(count);
    PrintFigure("put_one", size, put_one.Percentile(50));
    PrintFigure("put_all", size, put_all.Percentile(50));
    PrintFigure("revoke_one", size, revoke_one.Percentile(50));
    PrintFigure("revoke_all", size, revoke_all.Percentile(50));
    PrintFigure("roll", size, roll.Percentile(50));
    PrintFigure("delegate", size, delegate.Percentile(50));
    PrintFigure("idle_etcd_ppm", size, busy * 1e6);
  }
}

}  // namespace capfence::test
