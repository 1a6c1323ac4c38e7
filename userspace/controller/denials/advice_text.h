// A denial and its remedy, in plain words and as shell commands.
#pragma once

#include <string>
#include <string_view>

#include "controller/denials/advice.h"

namespace capfence {

struct AdviceText {
  std::string explanation;
  std::string command;      // Empty if none would mend it.
  std::string_view run_by;  // "operator" or "parent".
  std::string flags;        // For a new `run` of the same command.
};

AdviceText WordAdvice(const Sandbox& denied, const RecentDenial& denial, const Remedy& remedy);

}  // namespace capfence
