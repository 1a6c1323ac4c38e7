// Connects a coding agent to capfence: it gets `capfence mcp` as a server, and `capfence hook`
// after each tool call. That takes only files in the sandbox's own folders and variables, so the
// command may be a shell or a script that starts the agent.
#pragma once

#include <functional>
#include <string>

#include "base/error.h"
#include "launch/user.h"

namespace capfence::cli {

std::string OwnProgram();  // The path of this capfence.

struct AgentSetup {
  std::vector<std::string> readable;  // What it needs granted for that.
  std::function<Result<>()> inside;   // As launch::Plan::before_exec.
};

// It fails if there is no such agent.
Result<AgentSetup> PrepareAgent(std::string_view agent, const std::optional<launch::User>& user);

}  // namespace capfence::cli
