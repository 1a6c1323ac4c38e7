// Why the programs did not load.
#pragma once

#include "base/error.h"

namespace capfence {

// From here on libbpf prints nothing, and what it says of a program that fails is kept.
void CaptureVerifierLog();

// For a load that failed with `error`. If the verifier rejected a program, that is capfence's bug
// and not the host's fault: the failure is then `system`, and names a file that has the log.
Failure ExplainLoadFailure(int error);

}  // namespace capfence
