// Which runtime to wrap, and which daemon to ask. Engines pass on little of their environment, so
// each variable can also be set in /etc/default/capfence.
#pragma once

#include <string>

#include "launch/env_file.h"

namespace capfence::runtime {

inline constexpr const char* kDefaultRunDir = "/run/capfence";

struct Settings {
  std::string runtime;  // An absolute path.
  std::string run_dir;
};

Result<launch::Variables> ParseSettingsFile(std::string text);
Result<Settings> ReadSettings();

// This very program.
Result<std::string> OwnPath();

}  // namespace capfence::runtime
