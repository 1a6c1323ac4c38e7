// Reads the JSON seccomp profiles of Docker and Podman.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace capfence {

using KernelVersion = std::array<uint64_t, 2>;

// From "6.1", or from a release such as "6.1.0-18-amd64".
Result<KernelVersion> ParseKernelVersion(std::string_view text);

// The privileges that DropPrivileges leaves to a sandbox's root, with their numbers.
const std::map<std::string_view, int>& KeptPrivileges();

struct SeccompProfile {
  struct Action {
    bool allows = false;
    bool signals = false;  // It kills, traps, or stops the task for another to decide.
    uint64_t error = 0;    // If it does neither.
  };
  struct Condition {
    uint64_t index = 0;
    std::string op;
    uint64_t value = 0;
    uint64_t value_two = 0;
  };
  struct Rule {
    std::vector<std::string> names;
    Action action;
    std::vector<Condition> conditions;
  };

  Action otherwise;
  std::vector<Rule> rules;
};

// Keeps the rules whose `includes` and `excludes` fit a sandbox on x86-64 with this kernel.
// Fails with `bad_policy`.
Result<SeccompProfile> ParseSeccompProfile(std::string_view text, KernelVersion kernel);

}  // namespace capfence
