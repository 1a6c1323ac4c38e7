// Gathers, from the daemon's view of the host, the facts about a file that the hooks gather in
// bpf/decide/special_files.h.
#pragma once

#include <capfence/verdict.h>

#include "controller/kernel.h"
#include "controller/state.h"

namespace capfence {

struct FileTreatment {
  cf_treatment treatment = CF_BY_PATH;  // Never one that asks for more facts.
  bool set_id = false;
  bool tun = false;
};

// `path` is resolved, and need not exist. It fails if a file system on the way hangs.
Result<FileTreatment> TreatmentOf(const State& state, const Kernel& kernel, const Sandbox& sandbox,
                                  Class cls, const std::string& path);

}  // namespace capfence
