// The built-in allow-list. Calls are named as text, so the list builds with any libseccomp; one
// that the installed version doesn't know fails with ENOSYS, as on an older kernel.
#pragma once

#include <map>
#include <string_view>

namespace capfence {

struct ListedSyscall {
  bool vital = false;        // Without it, a task could only end by a signal.
  std::string_view classes;  // If not empty, these classes decide the call instead of the filter.
};

const std::map<std::string_view, ListedSyscall>& ListedSyscalls();

}  // namespace capfence
