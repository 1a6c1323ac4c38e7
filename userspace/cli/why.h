#pragma once

#include <string>

#include "client/client.h"

namespace capfence::cli {

// A few lines on the denials of a `run` that has just ended. Empty if it had none.
std::string DenialSummary(const Client& client, const std::string& sandbox);

}  // namespace capfence::cli
