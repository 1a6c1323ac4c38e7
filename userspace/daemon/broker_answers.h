// Answers a broker's questions. A broker handles input from sandboxes, so they are not trusted
// either.
#pragma once

#include "broker/protocol.h"
#include "controller/controller.h"

namespace capfence {

// `family` is the one that the broker serves, or 0 for the shared broker, which is told no secret.
broker::Answer AnswerQuestion(Controller& controller, SandboxId family,
                              const broker::Question& question);

}  // namespace capfence
