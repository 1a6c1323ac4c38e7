#include "kernel/kernel_checks.h"

#include <unistd.h>

#include <array>

#include "base/files.h"
#include "base/text.h"
#include "kernel/kernel_btf.h"

namespace capfence {
namespace {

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

Finding CheckAge(const KernelBtf& kernel) {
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

}  // namespace

Finding MakeFinding(std::string check, bool ok, std::string detail, std::string fix) {
  return {std::move(check), ok, std::move(detail), ok ? "" : std::move(fix)};
}

std::vector<Finding> InspectKernel() {
  const Result<KernelBtf> kernel = KernelBtf::Load();
  std::vector<Finding> findings = {
      MakeFinding("btf", kernel.has_value(), kernel ? "the kernel has BTF" : kernel.error().detail,
                  "boot a kernel built with CONFIG_DEBUG_INFO_BTF=y")};
  if (kernel) {
    findings.push_back(CheckAge(*kernel));
    CheckBuildOptions(*kernel, findings);
  }
  // No boot line helps a kernel that was built without BPF-LSM.
  if (!kernel || kernel->HasFunction(kBuildOptions[0].function)) findings.push_back(CheckLsm());
  findings.insert(findings.end(), {CheckFtrace(), CheckLockdown()});
  return findings;
}

}  // namespace capfence
