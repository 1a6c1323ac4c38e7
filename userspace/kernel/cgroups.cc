#include "kernel/cgroups.h"

#include <fcntl.h>

#include <filesystem>
#include <thread>

#include "base/files.h"
#include "base/text.h"
#include "kernel/programs.h"

namespace capfence {
namespace {

constexpr const char* kLimitedCgroup = "/capfence";
constexpr std::string_view kPausedName = "/capfence-paused";

// With no slash at its end, so the root is empty.
Result<std::string> CgroupOf(int pid) {
  CF_ASSIGN(std::string lines, ReadFile(fmt::format("/proc/{}/cgroup", pid)));
  const size_t line = ("\n" + lines).find("\n0::/");
  if (line == std::string::npos) return Fail(Code::kSystem, "process {} is in no cgroup", pid);
  lines = lines.substr(line + 3, lines.size() - line - 4);
  return lines == "/" ? "" : lines;
}

}  // namespace

Result<Cgroups> Cgroups::Open(uint64_t store_id) {
  Cgroups cgroups;
  CF_ASSIGN(cgroups.root_, OpenCgroupRoot());
  cgroups.prefix_ = fmt::format("{:08x}-", store_id >> 32);
  return cgroups;
}

std::string Cgroups::PathOf(SandboxId id) const {
  return fmt::format("{}/{}{}", kLimitedCgroup, prefix_, id);
}

std::string Cgroups::FullPath(std::string_view path) const {
  return fmt::format("/proc/self/fd/{}{}", root_.get(), path);
}

Result<> Cgroups::Set(const std::string& cgroup, std::string_view file,
                      std::string_view value) const {
  const std::string path = fmt::format("{}/{}", cgroup, file);
  const Fd opened(open(FullPath(path).c_str(), O_WRONLY | O_CLOEXEC));
  if (!opened || write(opened.get(), value.data(), value.size()) < 0) {
    return FailErrno("write {} to the cgroup file {}", value, Printable(path));
  }
  return {};
}

Result<> Cgroups::Make(SandboxId id, const ResourceLimits& limits) const {
  constexpr uint64_t kPeriodMicroseconds = 100'000;
  const std::string cgroup = PathOf(id);
  CF_TRY(MakeDirectories(FullPath(cgroup), 0755));
  const auto limit = [&](const std::string& controller, const std::string& value) -> Result<> {
    for (const char* above : {"", kLimitedCgroup}) {
      if (const Result<> enabled = Set(above, "cgroup.subtree_control", "+" + controller);
          !enabled) {
        return Fail(Code::kUnsupportedHost, "that limit needs the {} controller of cgroup2: {}",
                    controller, enabled.error().detail);
      }
    }
    return Set(cgroup, controller + ".max", value);
  };
  if (limits.tasks != 0) CF_TRY(limit("pids", std::to_string(limits.tasks)));
  if (limits.millicpus != 0) {
    CF_TRY(limit("cpu", fmt::format("{} {}", limits.millicpus * kPeriodMicroseconds / 1000,
                                    kPeriodMicroseconds)));
  }
  if (limits.memory_bytes == 0) return {};
  std::ignore =
      limit("memory", "max").and_then([&] { return Set(cgroup, "memory.swap.max", "0"); });
  return limit("memory", std::to_string(limits.memory_bytes));
}

Result<> Cgroups::Join(SandboxId id, int pid) const {
  return Set(PathOf(id), "cgroup.procs", std::to_string(pid));
}

void Cgroups::RemoveIfEmpty(const std::string& cgroup) const { rmdir(FullPath(cgroup).c_str()); }

void Cgroups::Remove(SandboxId id) const {
  RemoveIfEmpty(PathOf(id).append(kPausedName));
  RemoveIfEmpty(PathOf(id));
  RemoveIfEmpty(kLimitedCgroup);
}

void Cgroups::RemoveUnless(const std::function<bool(SandboxId)>& known) const {
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(FullPath(kLimitedCgroup), absent)) {
    const std::string name = entry.path().filename();
    const auto id =
        name.starts_with(prefix_) ? ParseUnsigned(name.substr(prefix_.size())) : std::nullopt;
    if (id && !known(*id)) Remove(*id);
  }
}

Result<std::string> Cgroups::Pause(int pid, std::chrono::steady_clock::time_point deadline) const {
  CF_ASSIGN(std::string cgroup, CgroupOf(pid));
  if (!cgroup.ends_with(kPausedName)) cgroup += kPausedName;
  CF_TRY(MakeDirectories(FullPath(cgroup), 0755));
  CF_TRY(Set(cgroup, "cgroup.freeze", "1"));
  CF_TRY(Set(cgroup, "cgroup.procs", std::to_string(pid)));
  while (ReadFile(FullPath(cgroup + "/cgroup.events")).value_or("").find("frozen 0") !=
             std::string::npos &&
         std::chrono::steady_clock::now() < deadline) {
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return cgroup;
}

std::string Cgroups::PausedIn(int pid) {
  const std::string cgroup = CgroupOf(pid).value_or("");
  return cgroup.ends_with(kPausedName) ? cgroup : "";
}

void Cgroups::Resume(int pid) const {
  const std::string cgroup = PausedIn(pid);
  if (cgroup.empty()) return;
  std::ignore = Set(cgroup.substr(0, cgroup.rfind('/')), "cgroup.procs", std::to_string(pid));
}

}  // namespace capfence
