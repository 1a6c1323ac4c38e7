// A policy's text as the fleet's log has it.
//
// Release 0.1.0 read a `deny` more narrowly, and what it published keeps that meaning. So a later
// epoch that it would misread ends with a table that it doesn't know, and refuses.
#pragma once

#include <string>
#include <string_view>

#include "graph/model.h"

namespace capfence::fleet {

std::string SharedText(const Epoch& epoch);
// An epoch with its own text and the reach of its `deny`, and nothing else.
Epoch FromSharedText(std::string_view text);

}  // namespace capfence::fleet
