#include "policy/syscalls.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "base/text.h"
#include "policy/spelling.h"
#include "policy/syscall_list.h"

namespace capfence {
namespace {

std::optional<std::string_view> WhyNeverAllowed(std::string_view name) {
  if (name == "clone3") {
    return "a filter cannot read its flags, so it fails with ENOSYS and programs use clone";
  }
  if (name == "io_uring_setup" || name == "io_uring_enter" || name == "io_uring_register") {
    return "io_uring's operations bypass the filter, so it always fails with ENOSYS";
  }
  if (name == "file_setattr") {
    return "its hook is given no path to judge, so it fails with ENOSYS and programs use the ioctl";
  }
  return std::nullopt;
}

Result<> CheckKnown(std::string_view name) {
  if (KnownSyscalls().contains(name)) return {};
  std::vector<std::string_view> names;
  for (const auto& call : KnownSyscalls()) names.emplace_back(call.first);
  return Fail(Code::kBadPolicy, "unknown x86-64 system call {}{}", Quote(name),
              DidYouMean(name, names));
}

}  // namespace

const SyscallSet& BuiltInSyscalls() {
  static const SyscallSet calls = [] {
    SyscallSet names;
    for (const auto& call : ListedSyscalls()) names.emplace(call.first);
    return names;
  }();
  return calls;
}

bool IsAlwaysAllowed(std::string_view name) {
  const auto listed = ListedSyscalls().find(name);
  return listed != ListedSyscalls().end() &&
         (listed->second.vital || !listed->second.classes.empty());
}

bool IsNeverAllowed(std::string_view name) { return WhyNeverAllowed(name).has_value(); }

Result<> CheckAllowable(std::string_view name) {
  if (const auto why = WhyNeverAllowed(name)) {
    return Fail(Code::kBadPolicy, "{} cannot be allowed: {}", name, *why);
  }
  if (name == "setns") {
    return Fail(Code::kBadPolicy,
                "setns cannot be allowed: a task has every privilege in a user namespace that its "
                "uid owns");
  }
  return CheckKnown(name);
}

Result<> CheckDeniable(std::string_view name) {
  if (!IsAlwaysAllowed(name)) return CheckKnown(name);
  const ListedSyscall& call = ListedSyscalls().at(name);
  if (call.vital) {
    return Fail(Code::kBadPolicy, "{} cannot be denied: a task could then only end by a signal",
                name);
  }
  return Fail(Code::kBadPolicy, "{} cannot be denied: capabilities decide it; narrow {} instead",
              name, call.classes);
}

std::vector<std::string> Dropped(const SyscallSet& earlier, const SyscallSet& later) {
  std::vector<std::string> dropped;
  std::ranges::set_difference(earlier, later, std::back_inserter(dropped));
  return dropped;
}

}  // namespace capfence
