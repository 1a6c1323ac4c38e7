// Reads /etc/hosts. A program finds a name there with no look-up that the broker could answer.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "policy/scope.h"

namespace capfence {

inline constexpr size_t kMostListedNames = 8192;

// Each address, for all ports, with its names in the file's order. It leaves out what the C library
// would, the names of loopback itself, and whatever is past a limit.
std::map<NetScope, std::vector<std::string>> ParseHostsFile(std::string_view text);

}  // namespace capfence
