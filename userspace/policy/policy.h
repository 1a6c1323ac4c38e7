// A policy: the ceiling on what any capability can do, for each group of sandboxes.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "policy/class.h"
#include "policy/scope_set.h"
#include "policy/syscalls.h"

namespace capfence {

inline constexpr std::string_view kDefaultGroup = "default";

struct ClassRule {
  ScopeSet scopes;
  bool allowed = false;    // `scopes` is not empty.
  ClassSet prerequisites;  // What `requires` names, and what those classes require in turn.
  bool operator==(const ClassRule&) const = default;
};

struct Ceiling {
  std::array<ClassRule, kClassCount> rules;
  const ClassRule& operator[](Class cls) const { return rules[IndexOf(cls)]; }
};

struct Policy {
  Ceiling base;                                        // For every group that `groups` lacks.
  std::map<std::string, Ceiling, std::less<>> groups;  // Whole: `base` with the replacements made.
  SyscallSet syscalls;
  std::map<std::string, std::vector<Grant>, std::less<>> profiles;

  const Ceiling& CeilingFor(std::string_view group) const;
};

// The classes in which `earlier` allows something that `later` does not, or `later` requires more.
// Requiring more counts only for a class that `earlier` allows.
ClassSet Narrowed(const Ceiling& earlier, const Ceiling& later);
bool Narrows(const ClassRule& earlier, const ClassRule& later);

// Names of groups, profiles and sandboxes: 1 to 64 of A-Z a-z 0-9 _ . -, starting with a letter or
// a digit. `kind` is for the message. Fails with `bad_request`.
Result<> CheckName(std::string_view kind, std::string_view name);

}  // namespace capfence
