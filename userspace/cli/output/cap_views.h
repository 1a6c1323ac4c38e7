// Many capabilities at once: as a table, as a tree, and as a graph for Graphviz.
#pragma once

#include <string>
#include <vector>

#include "protocol/capabilities.h"

namespace capfence::cli {

using Capabilities = std::vector<protocol::Capability>;

std::string TableOf(const Capabilities& capabilities);
std::string TreeOf(const Capabilities& capabilities);
std::string DotOf(const Capabilities& capabilities);

}  // namespace capfence::cli
