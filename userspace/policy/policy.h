// A policy: the ceiling on what any capability can do, for each group of sandboxes.
#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/class.h"
#include "policy/container_rules.h"
#include "policy/profile.h"
#include "policy/scope_index.h"
#include "policy/scope_set.h"
#include "policy/syscalls.h"

namespace capfence {

inline constexpr std::string_view kDefaultGroup = "default";

struct ClassRule {
  ScopeSet scopes;
  bool allowed = false;    // `scopes` is not empty.
  ClassSet prerequisites;  // What `requires` names, and what those classes require in turn.
  std::shared_ptr<const ScopeIndex> index;  // Of `scopes`, if those are many.

  static ClassRule Of(ScopeSet scopes, ClassSet prerequisites = {});

  // Within is Intersect with `scopes`, and AllowsSome says whether that has anything in it. Both
  // skip the rules that don't overlap `wanted`.
  ScopeSet Within(const ScopeSet& wanted) const;
  bool AllowsSome(const ScopeSet& wanted) const;
  // The rules that have any bearing on `wanted`.
  ScopeSet Near(const std::vector<Scope>& wanted) const;

  bool operator==(const ClassRule& other) const {
    return prerequisites == other.prerequisites && allowed == other.allowed &&
           ((index && index == other.index) || scopes == other.scopes);
  }
};

// How far a `deny` reaches. An epoch keeps the one that it was published with.
enum class DenyReach : uint8_t {
  kOwnTable,  // Release 0.1.0: only the table that it is in.
  kWide,      // Also each group's table of that class, and from fs:read to fs:write.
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
  // Of the profiles that have more keys than `grants`: those keys, which only the command can read.
  std::map<std::string, ProfileSettings, std::less<>> profile_settings;
  std::map<std::string, std::string, std::less<>> user_groups;  // By a user's name, or uid.
  // By Kubernetes namespace. That of kOtherContainers is for all the rest.
  std::map<std::string, ContainerRules, std::less<>> containers;

  const Ceiling& CeilingFor(std::string_view group) const;
  // The profile that the policy defines under this name, or else a built-in one for a VMM.
  std::optional<std::vector<Grant>> FindProfile(std::string_view name) const;
};

// The classes in which `earlier` allows something that `later` does not, or `later` requires more.
// Requiring more counts only for a class that `earlier` allows.
ClassSet Narrowed(const Ceiling& earlier, const Ceiling& later);
// The same for one group of two policies. `for_others` is the answer for their base ceilings, which
// spares comparing the classes that the group inherits.
ClassSet NarrowedFor(std::string_view group, const Policy& earlier, const Policy& later,
                     ClassSet for_others);

// Names of groups, profiles and sandboxes: 1 to 64 of A-Z a-z 0-9 _ . -, starting with a letter or
// a digit. `kind` is for the message. Fails with `bad_request`.
Result<> CheckName(std::string_view kind, std::string_view name);

// Why no sandbox of any group could start a command, or nothing if one could. The text is a clause
// to follow "since".
std::optional<std::string> WhyNothingStarts(const Policy& policy);

}  // namespace capfence
