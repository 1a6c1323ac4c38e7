// The cgroups that hold a sandbox to its limits, and those that keep a process paused.
#pragma once

#include <chrono>
#include <functional>
#include <string>

#include "base/fd.h"
#include "graph/model.h"

namespace capfence {

class Cgroups {
 public:
  // `store_id` keeps the cgroups of two daemons apart.
  static Result<Cgroups> Open(uint64_t store_id);

  Result<> Make(SandboxId id, const ResourceLimits& limits) const;
  Result<> Join(SandboxId id, int pid) const;
  void Remove(SandboxId id) const;
  void RemoveUnless(const std::function<bool(SandboxId)>& known) const;

  // Moves a process into a frozen cgroup beneath its own, which no signal but SIGKILL gets it out
  // of, and waits until it has stopped or `deadline` has come. Returns that cgroup.
  Result<std::string> Pause(int pid, std::chrono::steady_clock::time_point deadline) const;
  static std::string PausedIn(int pid);  // Empty if it is not.
  void Resume(int pid) const;
  void RemoveIfEmpty(const std::string& cgroup) const;

 private:
  std::string PathOf(SandboxId id) const;
  std::string FullPath(std::string_view path) const;
  Result<> Set(const std::string& cgroup, std::string_view file, std::string_view value) const;

  Fd root_;
  std::string prefix_;
};

}  // namespace capfence
