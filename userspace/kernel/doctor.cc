#include "kernel/doctor.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "base/text.h"
#include "kernel/callers.h"
#include "kernel/probe.h"

namespace capfence {
namespace {

Finding CheckRoot() {
  return MakeFinding("root", geteuid() == 0, fmt::format("running as uid {}", geteuid()),
                     "run it as root, with sudo");
}

Finding CheckPinDir(const std::string& pin_dir) {
  std::error_code error;
  std::filesystem::path existing = std::filesystem::absolute(pin_dir, error);
  struct statfs mount{};
  while (statfs(existing.c_str(), &mount) != 0 && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  const bool ok = mount.f_type == BPF_FS_MAGIC;
  return MakeFinding(
      "bpffs", ok,
      fmt::format("{} is {}on a BPF file system", Printable(pin_dir), ok ? "" : "not "),
      "run `mount -t bpf bpf /sys/fs/bpf`, and keep --pin-dir beneath it");
}

// Some hooks are on the root cgroup, and one beneath it would miss tasks. Only the root has no
// type.
Finding CheckCgroup() {
  const auto root = OpenCgroupRoot();
  if (!root) {
    return MakeFinding("cgroup2", false, root.error().detail,
                       "run `mount -t cgroup2 none /sys/fs/cgroup`");
  }
  const bool ok = faccessat(root->get(), "cgroup.type", F_OK, 0) != 0;
  return MakeFinding("cgroup2", ok, ok ? "cgroup2 is mounted" : "only a part of cgroup2 is mounted",
                     "run it on the host, or in a container that shares the host's cgroups");
}

// From any other pid namespace, some tagged tasks could be neither listed nor killed.
Finding CheckPidNamespace() {
  constexpr ino_t kInitial = 0xEFFFFFFC;
  struct stat ours{};
  const bool ok = stat("/proc/self/ns/pid", &ours) == 0 && ours.st_ino == kInitial;
  return MakeFinding("pids", ok,
                     fmt::format("this is {}the host's pid namespace", ok ? "" : "not "),
                     "run it on the host, or in a container that shares the host's pids");
}

Result<> TryEnforcing() {
  const Limits small{.sandboxes = 1, .scopes = 1, .policy_rules = 1};
  CF_ASSIGN(Programs programs, Programs::Load(SizesFor(small, {.tasks = 1, .ring_bytes = 4096})));
  CF_ASSIGN(Maps maps, Maps::Open(programs));
  maps.Format(0, 0, small);
  CF_TRY(maps.DescribeHost(programs));
  CF_TRY(programs.Attach());
  return ProveEnforcement(programs);
}

Finding CheckEnforcement() {
  const Result<> enforced = TryEnforcing();
  if (enforced) return {"enforcement", true, "a forbidden connect was denied"};
  const bool hosts_fault = enforced.error().code == Code::kUnsupportedHost;
  return {"enforcement", false, enforced.error().detail,
          hosts_fault ? std::string(kEnforcementFix) : ""};
}

Finding CheckProxy() {
  const bool ok = HasTcpDiagnostics();
  return MakeFinding(
      "tcp_diag", ok,
      ok ? "the proxy can tell which sandbox connects" : std::string(kNoTcpDiagnostics),
      std::string(kTcpDiagnosticsFix));
}

}  // namespace

std::vector<Finding> InspectAccess(const std::string& pin_dir) {
  return {CheckRoot(), CheckPinDir(pin_dir), CheckPidNamespace()};
}

std::vector<Finding> InspectHost(const std::string& pin_dir) {
  std::vector<Finding> findings = InspectAccess(pin_dir);
  findings.push_back(CheckCgroup());
  std::ranges::move(InspectKernel(), std::back_inserter(findings));
  return findings;
}

std::vector<Finding> Diagnose(const std::string& pin_dir) {
  std::vector<Finding> findings = InspectHost(pin_dir);
  if (RequireAll(findings)) findings.push_back(CheckEnforcement());
  findings.push_back(CheckProxy());
  return findings;
}

Result<> RequireAll(const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    if (finding.ok) continue;
    if (finding.fix.empty()) return Fail(Code::kSystem, "{}", finding.detail);
    return Fail(Code::kUnsupportedHost, "{}: {}", finding.detail, finding.fix);
  }
  return {};
}

}  // namespace capfence
