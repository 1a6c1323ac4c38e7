// The tools of `capfence mcp`. Each runs a capfence command, so it can do no more than that could.
#pragma once

#include <atomic>
#include <boost/json/value.hpp>
#include <string>
#include <string_view>

#include "base/error.h"

namespace capfence::cli {

// For the model, which its agent may put in the system prompt.
inline constexpr std::string_view kInstructions =
    "You run in a capfence sandbox, which can use only the files and hosts that it was granted. If "
    "a "
    "call fails with \"Operation not permitted\" or \"Permission denied\", or a host name doesn't "
    "resolve, `why` says whether the sandbox denied it. If the task needs that access, `ask` for "
    "the "
    "least that will do, and tell the user the command that approves it. Don't try to get round a "
    "denial.";

struct Tool;

boost::json::array DescribeTools();
const Tool* FindTool(std::string_view name);  // Null if there is none.

// It ends the command early once `stop` is set.
Result<std::string> CallTool(const Tool& tool, const boost::json::value& arguments,
                             const std::atomic<bool>& stop);

}  // namespace capfence::cli
