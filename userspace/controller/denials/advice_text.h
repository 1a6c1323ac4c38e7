// A denial and its remedy, in plain words and as shell commands.
#pragma once

#include <string>
#include <string_view>

#include "controller/denials/advice.h"

namespace capfence {

struct AdviceText {
  std::string explanation;
  std::string command;      // Empty if none would mend it.
  std::string_view run_by;  // "operator", "owner" or "parent".
  std::string flags;        // For a new `run` of the same command.
  std::string ask;          // For the sandbox itself to run.
};

AdviceText WordAdvice(const Sandbox& denied, const RecentDenial& denial, const Remedy& remedy);

}  // namespace capfence
