#include "kernel/doctor.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/files.h"
#include "base/text.h"
#include "kernel/callers.h"
#include "kernel/kernel_btf.h"
#include "kernel/probe.h"

namespace capfence {
namespace {

// Drops `fix` if `ok`.
Finding MakeFinding(std::string check, bool ok, std::string_view detail, std::string_view fix) {
  return {std::move(check), ok, std::string(detail), std::string(ok ? "" : fix)};
}

// A function that the kernel has only if it was built with an option.
struct BuildOption {
  const char* function;
  const char* option;
  const char* purpose;
};

constexpr auto kBuildOptions = std::to_array<BuildOption>({
    {"bpf_lsm_file_open", "CONFIG_BPF_LSM", "BPF programs on its security hooks"},
    {"bpf_lsm_path_unlink", "CONFIG_SECURITY_PATH", "the hooks on paths"},
    {"bpf_lsm_socket_connect", "CONFIG_SECURITY_NETWORK", "the hooks on sockets"},
    {"__cgroup_bpf_run_filter_sock_addr", "CONFIG_CGROUP_BPF", "the hooks on datagrams"},
    {"seccomp_filter_release", "CONFIG_SECCOMP_FILTER", "system call filters"},
    {"audit_seccomp", "CONFIG_AUDITSYSCALL", "the function that reports a filter's refusals"},
});

Finding CheckKernelFeatures(const KernelBtf& kernel) {
  const auto finding = [](bool ok, std::string_view problem) {
    return MakeFinding("kernel", ok, fmt::format("Linux {}{}", KernelRelease(), problem),
                       "boot Linux 6.1.54 or later, or a kernel with those changes backported");
  };
  // The latest of the helpers and of the hooks that the programs use.
  if (!kernel.HasFunction("bpf_loop") || !kernel.HasFunction("security_create_user_ns")) {
    return finding(false, " lacks bpf_loop or the hook on user namespaces");
  }
  // It came with "bpf: Remove prog->active check for bpf_lsm and bpf_iter".
  if (!kernel.HasFunction("__bpf_prog_enter_recur")) {
    return finding(false, " skips a hook while another task is preempted inside it");
  }
  return finding(true, "");
}

void CheckBuildOptions(const KernelBtf& kernel, std::vector<Finding>& findings) {
  const size_t before = findings.size();
  for (const auto& [function, option, purpose] : kBuildOptions) {
    if (kernel.HasFunction(function)) continue;
    findings.push_back({"config", false, fmt::format("the kernel lacks {}", purpose),
                        fmt::format("boot a kernel built with {}=y", option)});
  }
  if (findings.size() == before) findings.push_back({"config", true, "the kernel has every hook"});
}

// Of several lsm= on the command line the last counts, so each of these puts it at the end.
std::string HowToBootWith(const std::string& argument) {
  const std::string step = fmt::format("add {} to the end of the kernel command line", argument);
  if (access("/usr/sbin/update-grub", X_OK) == 0) {
    return fmt::format(
        R"({}, and reboot. As root: echo 'GRUB_CMDLINE_LINUX_DEFAULT="$GRUB_CMDLINE_LINUX_DEFAULT {}"' )"
        ">/etc/default/grub.d/zz-capfence.cfg && update-grub",
        step, argument);
  }
  if (access("/usr/sbin/grubby", X_OK) == 0) {
    return fmt::format("{}, and reboot. As root: grubby --update-kernel=ALL --args={}", step,
                       argument);
  }
  return step + " in your boot loader's settings, and reboot";
}

// Without securityfs there is no list of LSMs to read, and only the probe's denial can show that
// BPF-LSM is on.
Finding CheckLsm() {
  const auto active = ReadFile("/sys/kernel/security/lsm");
  if (!active) return {"lsm", true, "securityfs is not mounted, so the list is unknown"};
  const bool found = ("," + *active + ",").find(",bpf,") != std::string::npos;
  return MakeFinding("lsm", found,
                     fmt::format("bpf is {} the active LSMs ({})", found ? "among" : "missing from",
                                 Printable(*active)),
                     HowToBootWith(fmt::format("lsm={},bpf", Printable(*active))));
}

// The hooks are attached through ftrace.
Finding CheckFtrace() {
  const auto enabled = ReadFile("/proc/sys/kernel/ftrace_enabled");
  if (!enabled) {
    return {"ftrace", false, "the kernel has no ftrace, through which the hooks are attached",
            "boot a kernel built with CONFIG_FUNCTION_TRACER=y and CONFIG_DYNAMIC_FTRACE=y"};
  }
  const bool ok = !enabled->starts_with('0');
  return MakeFinding(
      "ftrace", ok,
      ok ? "kernel.ftrace_enabled is on" : "kernel.ftrace_enabled is 0, so no hook would run",
      "run `sysctl kernel.ftrace_enabled=1`, and remove any other value from /etc/sysctl.d");
}

Finding CheckLockdown() {
  const std::string modes = ReadFile("/sys/kernel/security/lockdown").value_or("");
  const bool ok = modes.find("[confidentiality]") == std::string::npos;
  return MakeFinding("lockdown", ok,
                     fmt::format("BPF programs may {}read the kernel's memory", ok ? "" : "not "),
                     "boot with lockdown=integrity in place of lockdown=confidentiality");
}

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

Finding CheckSocketDiagnostics(int protocol) {
  const std::string module = DiagnosticsModule(protocol);
  const bool ok = HasDiagnostics(protocol);
  return MakeFinding(module, ok,
                     ok ? "the broker can tell which sandbox calls it" : NoDiagnostics(protocol),
                     DiagnosticsFix(protocol));
}

}  // namespace

std::vector<Finding> InspectAccess(const std::string& pin_dir) {
  return {CheckRoot(), CheckPinDir(pin_dir), CheckPidNamespace()};
}

std::vector<Finding> InspectHost(const std::string& pin_dir) {
  std::vector<Finding> findings = InspectAccess(pin_dir);
  findings.push_back(CheckCgroup());
  const Result<KernelBtf> kernel = KernelBtf::Load();
  findings.push_back(MakeFinding("btf", kernel.has_value(),
                                 kernel ? "the kernel has BTF" : kernel.error().detail,
                                 "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y"));
  if (kernel) {
    findings.push_back(CheckKernelFeatures(*kernel));
    CheckBuildOptions(*kernel, findings);
  }
  // No boot line helps a kernel that was built without BPF-LSM.
  if (!kernel || kernel->HasFunction(kBuildOptions[0].function)) findings.push_back(CheckLsm());
  findings.insert(findings.end(), {CheckFtrace(), CheckLockdown()});
  return findings;
}

std::vector<Finding> Diagnose(const std::string& pin_dir) {
  std::vector<Finding> findings = InspectHost(pin_dir);
  if (RequireAll(findings)) findings.push_back(CheckEnforcement());
  for (const int protocol : {IPPROTO_TCP, IPPROTO_UDP})
    findings.push_back(CheckSocketDiagnostics(protocol));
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
