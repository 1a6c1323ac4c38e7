// The program that an agent runs after each tool call, whose output reaches its model. So the model
// learns of a denial without having thought to ask.
#pragma once

#include "cli/command.h"

namespace capfence::cli {

// It reads the event from standard input. It prints nothing if there is no new denial, and it never
// fails, since that would interrupt the agent.
Result<Report> ReportNewDenials(const Context& context);

}  // namespace capfence::cli
