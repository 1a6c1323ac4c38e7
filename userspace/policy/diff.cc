#include "policy/diff.h"

#include <algorithm>
#include <set>

namespace capfence {
namespace {

template <typename Map>
std::set<std::string> KeysOfEither(const Map& a, const Map& b) {
  std::set<std::string> keys;
  for (const auto& entry : a) keys.insert(entry.first);
  for (const auto& entry : b) keys.insert(entry.first);
  return keys;
}

template <typename Map>
typename Map::mapped_type ValueIn(const Map& map, const std::string& key) {
  const auto found = map.find(key);
  return found != map.end() ? found->second : typename Map::mapped_type();
}

std::vector<ClassChange> ClassChanges(const Policy& before, const Policy& after) {
  const ClassSet base_narrowed = Narrowed(before.base, after.base);
  const ClassSet base_widened = Narrowed(after.base, before.base);
  // No group can be named like kOtherGroups, which sorts first and gets the base ceiling.
  std::set<std::string> groups = KeysOfEither(before.groups, after.groups);
  groups.emplace(kOtherGroups);

  std::vector<ClassChange> changes;
  for (const std::string& group : groups) {
    const ClassSet narrowed = NarrowedFor(group, before, after, base_narrowed);
    const ClassSet widened = NarrowedFor(group, after, before, base_widened);
    for (const Class cls : kAllClasses) {
      if (!(narrowed | widened)[IndexOf(cls)]) continue;
      changes.push_back({group, cls, narrowed[IndexOf(cls)], widened[IndexOf(cls)],
                         before.CeilingFor(group)[cls], after.CeilingFor(group)[cls]});
    }
  }
  return changes;
}

ScopeSet Granted(const std::vector<Grant>& grants, Class cls) {
  ScopeSet set;
  for (const Grant& grant : grants) {
    if (grant.cls == cls) set.allow.push_back(grant.scope);
  }
  return set;
}

bool GrantTheSame(const std::vector<Grant>& a, const std::vector<Grant>& b) {
  return std::ranges::all_of(kAllClasses, [&](Class cls) {
    const ScopeSet by_a = Granted(a, cls);
    const ScopeSet by_b = Granted(b, cls);
    return Covers(by_a, by_b) && Covers(by_b, by_a);
  });
}

std::vector<std::string> ChangedProfiles(const Policy& before, const Policy& after) {
  std::vector<std::string> changed;
  for (const std::string& name : KeysOfEither(before.profiles, after.profiles)) {
    const auto was = before.profiles.find(name);
    const auto is = after.profiles.find(name);
    const bool in_both = was != before.profiles.end() && is != after.profiles.end();
    if (!in_both || !GrantTheSame(was->second, is->second) ||
        ValueIn(before.profile_settings, name) != ValueIn(after.profile_settings, name))
      changed.push_back(name);
  }
  return changed;
}

template <typename Map>
std::vector<std::string> ChangedKeys(const Map& before, const Map& after) {
  std::vector<std::string> changed;
  for (const std::string& name : KeysOfEither(before, after)) {
    if (before.contains(name) != after.contains(name) ||
        ValueIn(before, name) != ValueIn(after, name))
      changed.push_back(name);
  }
  return changed;
}

}  // namespace

PolicyDiff Diff(const Policy& before, const Policy& after) {
  return {.classes = ClassChanges(before, after),
          .syscalls_added = Dropped(after.syscalls, before.syscalls),
          .syscalls_removed = Dropped(before.syscalls, after.syscalls),
          .profiles_changed = ChangedProfiles(before, after),
          .users_changed = ChangedKeys(before.user_groups, after.user_groups),
          .containers_changed = ChangedKeys(before.containers, after.containers)};
}

}  // namespace capfence
