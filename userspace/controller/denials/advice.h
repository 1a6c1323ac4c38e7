// A denial in plain words, and what would mend it as things stand now.
#pragma once

#include <string>
#include <string_view>

#include "controller/denials/recent.h"

namespace capfence {

struct Advice {
  std::string explanation;
  bool retry = false;       // The same call can succeed with nothing more done.
  std::string command;      // For a shell. Empty if none would mend it.
  std::string_view run_by;  // "operator" or "parent".
  std::string flags;        // For a new `run` of the same command.
};

// `denied` may have ended since. The advice tells `caller` nothing that it could not list.
Advice Advise(const Graph& graph, const Principal& caller, const Sandbox& denied,
              const RecentDenial& denial, BootTime now);

}  // namespace capfence
