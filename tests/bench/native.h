// What the benchmarks that time user space on this machine share.
#pragma once

#include <algorithm>
#include <filesystem>

#include "tests/bench/api.h"
#include "tests/guest/harness/sockets.h"

namespace capfence::test {

class Samples {
 public:
  void Add(BootTime time) { times_.push_back(time); }
  double Percentile(size_t percent) {
    std::ranges::sort(times_);
    return static_cast<double>(times_[times_.size() * percent / 100]);
  }

 private:
  std::vector<BootTime> times_;
};

// The real daemon with its maps, and no programs: see peers/hookless.cc.
class HooklessDaemon {
 public:
  explicit HooklessDaemon(const Strings& flags = {}) {
    Strings command = daemon_.Command();
    command.front() += "_hookless";
    command.back() = daemon_.directory() + "/pins";
    const Process& process = process_.emplace(Concat(command, flags));
    Await("the daemon's socket", [&] {
      if (HasEnded(process.pid())) throw std::runtime_error(process.Errors());
      return ConnectPath(Fd(socket(AF_UNIX, SOCK_STREAM, 0)).get(), daemon_.SocketPath()) == 0;
    });
  }
  HooklessDaemon(const HooklessDaemon&) = delete;
  HooklessDaemon& operator=(const HooklessDaemon&) = delete;
  ~HooklessDaemon() {
    process_.reset();
    std::error_code ignored;
    std::filesystem::remove_all(daemon_.directory(), ignored);
  }

  const Daemon& daemon() const { return daemon_; }

 private:
  Daemon daemon_{{}, Daemon::Initially::kStopped};
  std::optional<Process> process_;
};

}  // namespace capfence::test
