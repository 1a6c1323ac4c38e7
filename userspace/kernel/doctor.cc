#include "kernel/doctor.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "kernel/probe.h"

namespace capfence {
namespace {

Finding Judge(std::string check, bool ok, std::string detail, std::string fix) {
  return {std::move(check), ok, std::move(detail), ok ? "" : std::move(fix)};
}

Finding CheckRoot() {
  return Judge("root", geteuid() == 0, fmt::format("running as uid {}", geteuid()),
               "run it as root, with sudo");
}

Finding CheckVersion() {
  utsname system{};
  uname(&system);
  char* end = nullptr;
  const long major = std::strtol(system.release, &end, 10);
  const long minor = *end == '.' ? std::strtol(end + 1, nullptr, 10) : 0;
  return Judge("kernel", std::pair(major, minor) >= std::pair(6L, 1L),
               fmt::format("Linux {}", system.release), "boot Linux 6.1 or later");
}

Finding CheckBtf() {
  const bool found = access("/sys/kernel/btf/vmlinux", F_OK) == 0;
  return Judge("btf", found, found ? "the kernel has BTF" : "/sys/kernel/btf/vmlinux is missing",
               "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y");
}

// Without securityfs there is no list to read, and the real denial has to tell.
Finding CheckLsm() {
  const auto active = ReadFile("/sys/kernel/security/lsm");
  if (!active) return {"lsm", true, "securityfs is not mounted, so the list is unknown"};
  const bool found = ("," + *active + ",").find(",bpf,") != std::string::npos;
  return Judge("lsm", found,
               fmt::format("bpf is {} the active LSMs ({})", found ? "among" : "missing from",
                           Printable(*active)),
               fmt::format("add lsm={},bpf to the kernel command line and reboot; the kernel "
                           "needs CONFIG_BPF_LSM=y",
                           Printable(*active)));
}

Finding CheckPinDir(const std::string& pin_dir) {
  std::error_code error;
  std::filesystem::path existing = std::filesystem::absolute(pin_dir, error);
  struct statfs mount{};
  while (statfs(existing.c_str(), &mount) != 0 && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  const bool ok = mount.f_type == BPF_FS_MAGIC;
  return Judge("bpffs", ok,
               fmt::format("{} is {}on a BPF file system", Printable(pin_dir), ok ? "" : "not "),
               "run `mount -t bpf bpf /sys/fs/bpf`, and keep --pin-dir beneath it");
}

Finding CheckCgroup() {
  const auto root = OpenCgroupRoot();
  return Judge("cgroup2", root.has_value(), root ? "cgroup2 is mounted" : root.error().detail,
               "run `mount -t cgroup2 none /sys/fs/cgroup`");
}

// From any other, some tagged tasks could be neither listed nor killed.
Finding CheckPidNamespace() {
  constexpr ino_t kInitial = 0xEFFFFFFC;
  struct stat ours{};
  const bool ok = stat("/proc/self/ns/pid", &ours) == 0 && ours.st_ino == kInitial;
  return Judge("pids", ok, fmt::format("this is {}the host's pid namespace", ok ? "" : "not "),
               "run it on the host, or in a container that shares the host's pids");
}

Result<> TryEnforcing() {
  const Limits small{.sandboxes = 1, .scopes = 1, .policy_rules = 1};
  CF_ASSIGN(Programs programs, Programs::Load(SizesFor(small, {.tasks = 1, .ring_bytes = 4096})));
  CF_ASSIGN(Maps maps, Maps::Open(programs));
  maps.Format(0, 0, small);
  CF_TRY(programs.Attach());
  return ProveEnforcement(programs);
}

}  // namespace

std::vector<Finding> InspectHost(const std::string& pin_dir) {
  return {CheckRoot(),          CheckVersion(), CheckBtf(),         CheckLsm(),
          CheckPinDir(pin_dir), CheckCgroup(),  CheckPidNamespace()};
}

std::vector<Finding> Diagnose(const std::string& pin_dir) {
  std::vector<Finding> findings = InspectHost(pin_dir);
  if (!RequireAll(findings)) return findings;
  const Result<> enforced = TryEnforcing();
  findings.push_back(Judge("enforcement", enforced.has_value(),
                           enforced ? "a forbidden connect was denied" : enforced.error().detail,
                           std::string(kEnforcementFix)));
  return findings;
}

Result<> RequireAll(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    if (!finding.ok) return Fail(Code::kUnsupportedHost, "{}: {}", finding.detail, finding.fix);
  }
  return {};
}

}  // namespace capfence
