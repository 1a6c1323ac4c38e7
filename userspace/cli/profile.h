// Turns what a command was seen to use into a few grants that also cover its next run.
// docs/guides/learning-a-profile.md gives the rules.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "policy/scope.h"

namespace capfence::cli {

// Whether a file is older than the command, was made while it ran, or no longer exists.
enum class Age : uint8_t { kOlder, kNew, kGone };

struct HostFacts {
  std::function<Age(const std::string& path)> age_of;
  std::pair<uint16_t, uint16_t> ephemeral_ports;
};

using Uses = std::set<std::pair<Class, Scope>>;

std::vector<Grant> Generalise(const Uses& uses, const HostFacts& host);

// A [profiles.NAME] table for a policy file.
std::string ProfileText(std::string_view name, const std::vector<Grant>& grants);

}  // namespace capfence::cli
