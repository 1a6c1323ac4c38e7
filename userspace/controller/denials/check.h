// What the hooks would answer, for `capfence check`.
#pragma once

#include "controller/kernel.h"
#include "controller/state.h"
#include "graph/verdict.h"

namespace capfence {

struct Prediction {
  Scope object;  // Resolved.
  Verdict verdict;
};

Result<Prediction> PredictVerdict(const State& state, const Kernel& kernel, const Sandbox& sandbox,
                                  Class cls, const std::optional<std::string>& text);

}  // namespace capfence
