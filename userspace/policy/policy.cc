#include "policy/policy.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"

namespace capfence {
namespace {

constexpr size_t kLongestName = 64;

bool OverlapsAny(const Scope& rule, const std::vector<Scope>& wanted) {
  return std::holds_alternative<NameScope>(rule) ||
         std::ranges::any_of(wanted, std::bind_front(Overlap, std::cref(rule)));
}

std::vector<Scope> Overlapping(const std::vector<Scope>& rules,
                               const std::vector<size_t>& positions,
                               const std::vector<Scope>& wanted) {
  std::vector<Scope> overlapping;
  for (const size_t position : positions) {
    if (OverlapsAny(rules[position], wanted)) overlapping.push_back(rules[position]);
  }
  return overlapping;
}

std::optional<std::string> WhatIsMissing(const Ceiling& ceiling) {
  const ClassRule& reading = ceiling[Class::kFsRead];
  const ClassRule& running = ceiling[Class::kFsExec];
  ClassSet missing = reading.prerequisites | running.prerequisites;
  missing.set(IndexOf(Class::kFsRead)).set(IndexOf(Class::kFsExec));
  for (const Class cls : kAllClasses) {
    if (ceiling[cls].allowed) missing.reset(IndexOf(cls));
  }
  if (missing.any()) return fmt::format("it allows no {}", fmt::join(NamesOf(missing), " and no "));
  if (reading.AllowsSome(running.scopes)) return std::nullopt;
  return "it allows fs:read and fs:exec on no common path, and a program needs both";
}

// The built-in profiles: what each VMM needs beyond `base`, apart from its kernel, disks and
// sockets.
std::optional<std::vector<Grant>> VmmProfile(std::string_view name) {
  std::vector<const char*> devices = {"/dev/kvm", "/dev/net/tun"};
  std::vector<const char*> readable;
  if (name == "qemu-microvm") {
    devices.insert(devices.end(), {"/dev/vhost-vsock", "/dev/vhost-net"});
    readable = {"/etc/qemu", "/sys/module/vhost", "/sys/bus/nd"};
  } else if (name == "cloud-hypervisor") {
    readable = {"/sys/kernel/mm/hugepages", "/sys/devices/virtual/net"};  // For tun_flags.
  } else if (name != "firecracker") {
    return std::nullopt;
  }
  std::vector<Grant> grants;
  for (const char* path : devices) {
    grants.insert(grants.end(),
                  {{Class::kFsRead, PathScope{path}}, {Class::kFsWrite, PathScope{path}}});
  }
  for (const char* path : readable) grants.push_back({Class::kFsRead, PathScope{path}});
  return grants;
}

bool Narrows(const ClassRule& earlier, const ClassRule& later) {
  if (!earlier.allowed) return false;
  return (later.prerequisites & ~earlier.prerequisites).any() ||
         !Covers(later.scopes, earlier.scopes);
}

}  // namespace

ClassRule ClassRule::Of(ScopeSet scopes, ClassSet prerequisites) {
  constexpr size_t kFewRules = 8;
  ClassRule rule{.scopes = std::move(scopes), .prerequisites = prerequisites};
  rule.allowed = !IsEmpty(rule.scopes);
  if (rule.scopes.allow.size() + rule.scopes.exclude.size() > kFewRules) {
    rule.index = std::make_shared<const ScopeIndex>(rule.scopes);
  }
  return rule;
}

ScopeSet ClassRule::Near(const std::vector<Scope>& wanted) const {
  if (!index) return scopes;
  return {Overlapping(scopes.allow, index->AllowsNear(wanted), wanted),
          Overlapping(scopes.exclude, index->ExclusionsNear(wanted), wanted)};
}

ScopeSet ClassRule::Within(const ScopeSet& wanted) const {
  return index ? Intersect(wanted, Near(wanted.allow)) : Intersect(wanted, scopes);
}

// A shortcut: for a wide scope, the first rule within it usually gives the answer.
bool ClassRule::AllowsSome(const ScopeSet& wanted) const {
  if (!index) return !IsEmpty(Intersect(wanted, scopes));
  for (const size_t position : index->AllowsNear(wanted.allow)) {
    const Scope& rule = scopes.allow[position];
    if (!OverlapsAny(rule, wanted.allow)) continue;
    const std::vector<Scope> shared = Intersect({wanted.allow, {}}, {{rule}, {}}).allow;
    const ScopeSet one{{rule}, Overlapping(scopes.exclude, index->ExclusionsNear(shared), shared)};
    return !IsEmpty(Intersect(wanted, one)) || !IsEmpty(Within(wanted));
  }
  return false;
}

const Ceiling& Policy::CeilingFor(std::string_view group) const {
  const auto found = groups.find(group);
  return found == groups.end() ? base : found->second;
}

std::optional<std::vector<Grant>> Policy::FindProfile(std::string_view name) const {
  const auto found = profiles.find(name);
  return found != profiles.end() ? found->second : VmmProfile(name);
}

ClassSet Narrowed(const Ceiling& earlier, const Ceiling& later) {
  ClassSet narrowed;
  for (const Class cls : kAllClasses) narrowed[IndexOf(cls)] = Narrows(earlier[cls], later[cls]);
  return narrowed;
}

ClassSet NarrowedFor(std::string_view group, const Policy& earlier, const Policy& later,
                     ClassSet for_others) {
  ClassSet narrowed;
  for (const Class cls : kAllClasses) {
    const ClassRule& was = earlier.CeilingFor(group)[cls];
    const ClassRule& is = later.CeilingFor(group)[cls];
    const bool inherited = was == earlier.base[cls] && is == later.base[cls];
    narrowed[IndexOf(cls)] = inherited ? for_others[IndexOf(cls)] : Narrows(was, is);
  }
  return narrowed;
}

Result<> CheckName(std::string_view kind, std::string_view name) {
  constexpr std::string_view kCharacters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-";
  if (!name.empty() && name.size() <= kLongestName && name.find_first_of("_.-") != 0 &&
      name.find_first_not_of(kCharacters) == std::string_view::npos) {
    return {};
  }
  return Fail(Code::kBadRequest,
              "bad {} name {}: use 1 to {} of A-Z a-z 0-9 _ . -, starting with a letter or a digit",
              kind, Quote(name), kLongestName);
}

std::optional<std::string> WhyNothingStarts(const Policy& policy) {
  // Every C library makes this call first, and cannot go on without it.
  if (!policy.syscalls.contains("arch_prctl")) return "it denies the system call arch_prctl";
  for (const auto& [name, ceiling] : policy.groups) {
    if (!WhatIsMissing(ceiling)) return std::nullopt;
  }
  return WhatIsMissing(policy.base);
}

}  // namespace capfence
