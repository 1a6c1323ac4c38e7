#include "policy/startable.h"

#include <fmt/ranges.h>

namespace capfence {
namespace {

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

}  // namespace

std::optional<std::string> WhyNothingStarts(const Policy& policy) {
  // Every C library makes this call first, and cannot go on without it.
  if (!policy.syscalls.contains("arch_prctl")) return "it denies the system call arch_prctl";
  for (const auto& [name, ceiling] : policy.groups) {
    if (!WhatIsMissing(ceiling)) return std::nullopt;
  }
  return WhatIsMissing(policy.base);
}

}  // namespace capfence
