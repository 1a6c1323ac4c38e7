// A request for access, as the approver sees it and as the sandbox that made it does.
#pragma once

#include <string>

#include "cli/output/screen.h"
#include "protocol/requests.h"

namespace capfence::cli {

// Each line of the sandbox's text starts with a mark, and fits the screen. So none can pass for a
// line of ours.
std::string RequestText(const protocol::AccessRequest& request,
                        const Screen& screen = Screen::Standard());

// Its state, and what to do next.
std::string OutcomeText(const protocol::AccessRequest& request);

}  // namespace capfence::cli
