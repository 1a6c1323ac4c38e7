// Creates, uses and destroys sandboxes, and watches for anything that is left behind.
#include <fcntl.h>

#include <algorithm>
#include <filesystem>

#include "base/files.h"
#include "tests/bench/api.h"
#include "tests/bench/benchmarks.h"
#include "tests/guest/harness/sockets.h"
#include "tests/guest/races/pinned.h"

namespace capfence::test {
namespace {

constexpr size_t kSamples = 10;
constexpr size_t kWarmUpSamples = 5;
constexpr size_t kLargestBatch = 100;
constexpr size_t kSandboxesPerTask = 10;

struct Entries {
  size_t sandboxes = 0;
  size_t bindings = 0;
  size_t capabilities = 0;
  size_t rules = 0;   // With the edges of the path trie.
  size_t hashed = 0;  // Of tasks and open files.

  bool operator==(const Entries&) const = default;
};

struct Sample {
  Entries entries;
  size_t store_kib = 0;
  size_t wal_kib = 0;
  size_t rss_kib = 0;
};

template <typename Entry, typename IsUsed>
size_t CountUsed(const Daemon& daemon, const char* map, IsUsed is_used) {
  const Pinned<Entry> table(daemon, map);
  return std::ranges::count_if(table.entries(), is_used);
}

template <typename Key>
size_t CountKeys(const Daemon& daemon, const std::string& map) {
  const std::string path = daemon.pin_dir() + "/" + map;
  return KeysOf<Key>(Fd(Checked(bpf_obj_get(path.c_str()), "open " + path)).get()).size();
}

Entries CountEntries(const Daemon& daemon) {
  return {CountUsed<cf_sandbox>(daemon, "cf_sandboxes", &cf_sandbox::id),
          CountUsed<cf_binding>(daemon, "cf_bindings", &cf_binding::sandbox_id),
          CountUsed<cf_capability>(daemon, "cf_capabilities", &cf_capability::id),
          RulesInUse(daemon),
          CountKeys<uint64_t>(daemon, "cf_tags") + CountKeys<uint64_t>(daemon, "cf_owners") +
              CountKeys<uint64_t>(daemon, "cf_open_files") +
              CountKeys<cf_handover>(daemon, "cf_handed_over")};
}

// Entries come back in the background. If they never do, the sample shows it.
Sample TakeSample(const Daemon& daemon, const Entries& idle) {
  try {
    Await("the entries to be reclaimed", [&] { return CountEntries(daemon) == idle; });
  } catch (const std::runtime_error& error) {
    fmt::print("{}\n", error.what());
  }
  const std::string store = daemon.directory() + "/state/state.db";
  const std::string status =
      Checked(ReadFile(fmt::format("/proc/{}/status", daemon.process().pid())));
  constexpr std::string_view kRss = "VmRSS:";
  return {CountEntries(daemon), std::filesystem::file_size(store) / 1024,
          std::filesystem::file_size(store + "-wal") / 1024,
          std::stoul(status.substr(status.find(kRss) + kRss.size()))};
}

// Allocators and SQLite keep some slack, so sizes may wander by 5% and 256 KiB.
bool IsFlat(const Sample& warm, const Sample& later) {
  const auto within = [&](size_t Sample::* kib) {
    return later.*kib <= warm.*kib + warm.*kib / 20 + 256;
  };
  return within(&Sample::store_kib) && within(&Sample::wal_kib) && within(&Sample::rss_kib);
}

class Churner {
 public:
  explicit Churner(const Daemon& daemon) : api_(daemon), root_(MintRoot(daemon)) {}

  void RunUpTo(size_t total) {
    while (made_ < total) {
      for (const size_t end = std::min(total, made_ + kLargestBatch); made_ < end; ++made_) {
        CreateAndUse(fmt::format("job-{}", made_), made_ % kSandboxesPerTask == 0);
      }
      api_.Post("/v1/actions/destroy", {{"group", "jobs"}}).Ok();
    }
  }

 private:
  static Held MintRoot(const Daemon& daemon) {
    daemon.Create("parent", {{"base", false}});
    return daemon.Mint("parent", "net:connect", {"127.0.0.0/8"});
  }

  // One that gets a task also gets the base profile, and a scratch folder with a path of its own.
  void CreateAndUse(const std::string& name, bool with_task) {
    const Fields options = {
        {"name", name}, {"group", "jobs"}, {"base", with_task}, {"scratch", with_task}};
    const Json sandbox = api_.Post("/v1/sandboxes", options).Ok();
    api_.Post("/v1/tokens/delegate", {{"token", root_.token}, {"to", name}}).Ok();
    if (with_task) RunTask(api_.AskToEnter(name), sandbox.Text("scratch") + "/tmp/result");
  }

  void RunTask(const Admission& admission, const std::string& path) const {
    const pid_t child = Checked(fork(), "fork");
    if (child == 0) {
      try {
        Enter(admission);
        WriteFile(path, kPayload);
        Checked(Probe(server_.address()), "connect");
        _exit(open(path.substr(0, path.find('/', 1)).c_str(), O_RDONLY) < 0 ? 0 : 1);
      } catch (const std::exception&) {
        _exit(1);
      }
    }
    if (AwaitExit(child) != 0) throw std::runtime_error("a task got a wrong verdict");
  }

  Api api_;
  Held root_;
  const Server server_{SOCK_DGRAM, "127.0.0.1"};
  size_t made_ = 0;
};

}  // namespace

bool Churn(const Daemon& daemon, size_t sandboxes) {
  constexpr std::string_view kRow = "{:>8}{:>11}{:>10}{:>14}{:>7}{:>8}{:>11}{:>9}{:>9}\n";
  Churner churner(daemon);
  const Entries idle = CountEntries(daemon);
  fmt::print(kRow, "churned", "sandboxes", "bindings", "capabilities", "rules", "hashed",
             "store KiB", "WAL KiB", "RSS KiB");
  Sample warm;
  bool flat = true;
  for (size_t step = 0; step <= kSamples; ++step) {
    const size_t total = sandboxes * step / kSamples;
    churner.RunUpTo(total);
    const Sample sample = TakeSample(daemon, idle);
    const Entries& used = sample.entries;
    fmt::print(kRow, total, used.sandboxes, used.bindings, used.capabilities, used.rules,
               used.hashed, sample.store_kib, sample.wal_kib, sample.rss_kib);
    if (used != idle) return false;
    if (step <= kWarmUpSamples) warm = sample;
    flat = flat && IsFlat(warm, sample);
  }
  return flat;
}

}  // namespace capfence::test
