#include "policy/filter.h"

#include <seccomp.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "base/fd.h"
#include "base/files.h"
#include "policy/syscalls.h"

namespace capfence {
namespace {

constexpr uint32_t kRefuse = SCMP_ACT_ERRNO(EPERM);
constexpr uint32_t kNoSuchCall = SCMP_ACT_ERRNO(ENOSYS);
constexpr uint32_t kBinaryTree = 2;  // A value of SCMP_FLTATR_CTL_OPTIMIZE.

// clone has no bit left for a new flag. unshare has, so its flags are listed.
constexpr uint64_t kUnshareFlags =
    CLONE_FILES | CLONE_FS | CLONE_SIGHAND | CLONE_SYSVSEM | CLONE_THREAD | CLONE_VM;

using Context = std::unique_ptr<void, decltype(&seccomp_release)>;

Result<> Check(int status) {
  if (status < 0) return MakeSystemFailure(-status, "compile the seccomp filter");
  return {};
}

// The action applies to the calls that pass all of `tests`.
Result<> AddRule(const Context& context, uint32_t action, int number,
                 std::initializer_list<scmp_arg_cmp> tests = {}) {
  return Check(seccomp_rule_add_exact_array(context.get(), action, number,
                                            static_cast<unsigned>(tests.size()), tests.begin()));
}

// Whether the first argument has `value` in the bits of `mask`.
scmp_arg_cmp FlagsAre(uint64_t mask, uint64_t value) {
  return {0, SCMP_CMP_MASKED_EQ, mask, value};
}

// A flag that is in neither set gives ENOSYS.
Result<> AddFlagRules(const Context& context, int number, uint64_t allowed, uint64_t refused) {
  for (uint64_t flag = 1; flag <= refused; flag <<= 1) {
    if ((flag & refused) != 0) CF_TRY(AddRule(context, kRefuse, number, {FlagsAre(flag, flag)}));
  }
  return AddRule(context, SCMP_ACT_ALLOW, number, {FlagsAre(~allowed, 0)});
}

// A pipe has no offset, so a call that gives one has a file at that end. EINVAL is what programs
// get for files that can't be spliced.
Result<> AddSpliceRules(const Context& context, int number) {
  CF_TRY(AddRule(context, SCMP_ACT_ERRNO(EINVAL), number,
                 {{.arg = 1, .op = SCMP_CMP_EQ}, {.arg = 3, .op = SCMP_CMP_EQ}}));
  CF_TRY(AddRule(context, SCMP_ACT_ALLOW, number, {{.arg = 1, .op = SCMP_CMP_NE}}));
  return AddRule(context, SCMP_ACT_ALLOW, number, {{.arg = 3, .op = SCMP_CMP_NE}});
}

Result<> AddCall(const Context& context, std::string_view name, int number, bool listed) {
  const bool allowed = listed || IsAlwaysAllowed(name);
  if (IsNeverAllowed(name) || (!allowed && IsRecentSyscall(number))) {
    return {};  // Left to the default action.
  }
  if (allowed && PassesNoHook(name)) return {};
  if (name == "splice") return AddSpliceRules(context, number);
  if (allowed && name == "clone") {
    return AddFlagRules(context, number, ~kNamespaceFlags, kNamespaceFlags);
  }
  if (allowed && name == "unshare") {
    return AddFlagRules(context, number, kUnshareFlags, kNamespaceFlags | kUnshareEmptyMounts);
  }
  return AddRule(context, allowed ? SCMP_ACT_ALLOW : kRefuse, number);
}

// Joining a user namespace takes no privilege, and gives all of them there.
Result<> AddJailersCall(const Context& context, std::string_view name, int number, bool listed) {
  constexpr std::string_view kCalls[] = {
      "chroot",     "clone",     "fsconfig",   "fsmount",     "fsopen",  "mount",  "mount_setattr",
      "move_mount", "open_tree", "pivot_root", "sethostname", "umount2", "unshare"};
  if (name == "setns") {
    const scmp_arg_cmp network = {.arg = 1, .op = SCMP_CMP_EQ, .datum_a = CLONE_NEWNET};
    return AddRule(context, SCMP_ACT_ALLOW, number, {network});
  }
  if (std::ranges::count(kCalls, name) == 0) return AddCall(context, name, number, listed);
  return AddRule(context, SCMP_ACT_ALLOW, number);
}

// The hooks refuse a container bpf, and the privilege that setns takes. Both runtimes go on without
// a keyring if the kernel has none.
Result<> AddRuntimesCall(const Context& context, std::string_view name, int number, bool listed) {
  constexpr std::string_view kCalls[] = {"bpf", "fspick", "open_tree_attr", "setdomainname",
                                         "setns"};
  if (name == "keyctl" && !listed) return {};
  if (std::ranges::count(kCalls, name) == 0) return AddJailersCall(context, name, number, listed);
  return AddRule(context, SCMP_ACT_ALLOW, number);
}

// The hooks judge each mount, but see nothing of the newer calls for it. Programs fall back from
// those.
Result<> AddNestedCall(const Context& context, std::string_view name, int number, bool listed) {
  constexpr std::string_view kCalls[] = {"chroot", "mount", "pivot_root", "sethostname", "umount2"};
  constexpr std::string_view kUnseen[] = {"fsconfig",  "fsmount",       "fsopen",
                                          "fspick",    "mount_setattr", "move_mount",
                                          "open_tree", "open_tree_attr"};
  if (std::ranges::count(kUnseen, name) > 0) return {};
  if (listed && name == "clone") return AddRule(context, SCMP_ACT_ALLOW, number);
  if (listed && name == "unshare") {
    return AddFlagRules(context, number, kUnshareFlags | (kNamespaceFlags & ~CLONE_NEWTIME),
                        CLONE_NEWTIME | kUnshareEmptyMounts);
  }
  if (std::ranges::count(kCalls, name) == 0) return AddCall(context, name, number, listed);
  return AddRule(context, SCMP_ACT_ALLOW, number);
}

// Before 2.6, libseccomp exports only to a descriptor.
Result<std::string> Export(const Context& context) {
  const Fd file(memfd_create("capfence-filter", MFD_CLOEXEC));
  if (!file) return FailErrno("create a file for the seccomp filter");
  CF_TRY(Check(seccomp_export_bpf(context.get(), file.get())));
  if (lseek(file.get(), 0, SEEK_SET) != 0) return FailErrno("rewind the seccomp filter");
  return ReadAll(file.get(), "the seccomp filter");
}

Result<std::string> Compile(const SyscallSet& allowed, decltype(&AddCall) add) {
  const Context context(seccomp_init(kNoSuchCall), seccomp_release);
  if (!context) return Fail(Code::kSystem, "cannot start a seccomp filter");
  // libseccomp's own default for i386 and x32 calls is to kill.
  CF_TRY(Check(seccomp_attr_set(context.get(), SCMP_FLTATR_ACT_BADARCH, kNoSuchCall)));
  CF_TRY(Check(seccomp_attr_set(context.get(), SCMP_FLTATR_CTL_OPTIMIZE, kBinaryTree)));
  for (const auto& [name, number] : KnownSyscalls()) {
    CF_TRY(add(context, name, number, allowed.contains(name)));
  }
  return Export(context);
}

}  // namespace

Result<std::string> CompileFilter(const SyscallSet& allowed) { return Compile(allowed, AddCall); }

Result<std::string> CompileJailerFilter(const SyscallSet& allowed) {
  return Compile(allowed, AddJailersCall);
}

Result<std::string> CompileRuntimeFilter(const SyscallSet& allowed) {
  return Compile(allowed, AddRuntimesCall);
}

Result<std::string> CompileNestedFilter(const SyscallSet& allowed) {
  return Compile(allowed, AddNestedCall);
}

}  // namespace capfence
