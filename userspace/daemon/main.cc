#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <filesystem>

#include "broker/upstream_proxy.h"
#include "controller/housekeeping.h"
#include "daemon/brokers.h"
#include "daemon/folders.h"
#include "daemon/loop.h"
#include "daemon/options.h"
#include "fleet/fleet.h"
#include "kernel/doctor.h"
#include "kernel/tasks.h"

namespace capfence {
namespace {

void PrepareProcess() {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("capfenced"));
  spdlog::set_pattern("capfenced: %l: %v");
  umask(022);
  prctl(PR_SET_DUMPABLE, 0);  // A core dump would have the keys of tokens and of secrets.
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  std::ignore = std::signal(SIGCHLD, SIG_DFL);  // A broker's pid must stay ours until it is reaped.
  // Each `run` takes a descriptor for as long as it lasts.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

std::vector<std::string> PrivatePaths(const DaemonOptions& options) {
  std::vector<std::string> paths = {options.state_dir, options.run_dir, options.pin_dir,
                                    options.log_dir};
  for (const std::string& key :
       {options.fleet.key_file, options.fleet.tls.key, options.secrets_key}) {
    if (!key.empty() && access(key.c_str(), F_OK) == 0)
      paths.push_back(std::filesystem::absolute(key));
  }
  return paths;
}

Result<> RunDaemon(const DaemonOptions& options) {
  CF_TRY(fleet::CheckOptions(options.fleet, options.state_dir));
  if (!options.upstream_proxy.empty())
    CF_TRY(broker::UpstreamProxy::Parse(options.upstream_proxy, options.upstream_bypass));
  CF_TRY(RequireAll(InspectHost(options.pin_dir)));
  CF_ASSIGN(Folders folders, Folders::Claim(options));
  Fd scrapes;
  if (!options.metrics_address.empty()) {
    CF_ASSIGN(scrapes, ListenOnTcp(options.metrics_address));
  }
  CF_ASSIGN(AuditLog log, AuditLog::Open(options.log_dir + "/audit.jsonl", options.audit));
  Metrics metrics(log);
  CF_ASSIGN(
      ControlPlane plane,
      StartControlPlane({options.state_dir, options.pin_dir, options.limits, options.kernel_limits,
                         options.scratch_dir, PrivatePaths(options), options.run_dir,
                         options.log_dir + "/.high-water", options.secrets_key},
                        metrics));
  Backend backend{*plane.controller, log, metrics, RateLimiter(RequestRate(options.kernel_limits))};
  CF_TRY(RunLoop(plane, backend, folders, std::move(scrapes), options));
  Housekeeping(*plane.controller).Stop();
  spdlog::info("stopped; the hooks in {} go on enforcing", options.pin_dir);
  return {};
}

// Without the hooks, a sandbox's tasks would run unconfined.
Result<> CheckUnused(const Pins& pins, bool force) {
  if (access(pins.TasksPath().c_str(), F_OK) == 0) {
    CF_ASSIGN(const auto tasks, ListTasks(pins.TasksPath()));
    if (!tasks.empty()) {
      return Fail(Code::kForbidden,
                  "sandboxes still have tasks, which {} lists: destroy them first",
                  pins.TasksPath());
    }
  }
  if (force) return {};
  CF_ASSIGN(const size_t sandboxes, pins.CountLiveSandboxes());
  if (sandboxes == 0) return {};
  return Fail(Code::kForbidden, "sandboxes still live ({}): destroy them first, or add --force",
              sandboxes);
}

Result<> Unload(const DaemonOptions& options) {
  if (access(options.pin_dir.c_str(), F_OK) != 0 && errno == ENOENT) {
    spdlog::info("nothing is loaded in {}", options.pin_dir);
    return {};
  }
  CF_TRY(RequireAll(InspectAccess(options.pin_dir)));
  CF_ASSIGN(const Fd lock, ClaimPinFolder(options.pin_dir));
  const Pins pins(options.pin_dir);
  CF_TRY(pins.SetUnloading(true));
  if (Result<> unused = CheckUnused(pins, options.force); !unused) {
    CF_TRY(pins.SetUnloading(false));
    return unused;
  }
  Brokers::StopAll(options.run_dir + "/brokers");
  CF_TRY(pins.RemoveAll());
  spdlog::info("unloaded {}", options.pin_dir);
  return {};
}

int Main(int argc, char** argv) {
  const auto parsed = ParseDaemonOptions(argc, argv);
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  const auto& options = std::get<DaemonOptions>(parsed);
  PrepareProcess();
  const Result<> done = options.unload ? Unload(options) : RunDaemon(options);
  if (done) return 0;
  spdlog::error("{}", done.error().detail);
  return TraitsOf(done.error().code).exit_status;
}

}  // namespace
}  // namespace capfence

// An exception can leave a commit half applied in memory. Only a restart repairs that.
int main(int argc, char** argv) try {
  return capfence::Main(argc, argv);
} catch (const std::exception& error) {
  std::fprintf(stderr, "capfenced: error: %s\n", error.what());
  return 1;
}
