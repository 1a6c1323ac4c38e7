// What changes from one policy to another.
#pragma once

#include <string>
#include <vector>

#include "policy/policy.h"

namespace capfence {

struct ClassChange {
  std::string group;  // kOtherGroups for the groups that neither policy names.
  Class cls;
  bool narrows = false;  // Both can hold at once.
  bool widens = false;
  ClassRule before;
  ClassRule after;
};

inline constexpr std::string_view kOtherGroups = "*";

struct PolicyDiff {
  std::vector<ClassChange> classes;  // Only changes of meaning: a respelling is none.
  std::vector<std::string> syscalls_added;
  std::vector<std::string> syscalls_removed;
  std::vector<std::string> profiles_changed;    // Added, removed or different.
  std::vector<std::string> users_changed;       // Those whose new sandboxes get another group.
  std::vector<std::string> containers_changed;  // The keys of Policy::containers.
};

PolicyDiff Diff(const Policy& before, const Policy& after);

}  // namespace capfence
