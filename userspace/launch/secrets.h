// The variables with which unchanged programs use a sandbox's secrets.
#pragma once

#include <map>

#include "launch/inheritance.h"

namespace capfence::launch {

using Placeholders = std::map<std::string, std::string>;  // By variable.

// The placeholders, and each runtime's way to trust the authority whose files are in
// `trust_folder`. It keeps whatever else this process has in JAVA_TOOL_OPTIONS.
Variables SecretVariables(const Placeholders& placeholders, const std::string& trust_folder);

}  // namespace capfence::launch
