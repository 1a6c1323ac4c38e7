// Many capabilities at once: as a table, as a tree, and as a graph for Graphviz.
#pragma once

#include <capfence/v1/replies.h>

#include <string>
#include <vector>

namespace capfence::cli {

using Capabilities = std::vector<v1::Capability>;

std::string TableOf(const Capabilities& capabilities);
std::string TreeOf(const Capabilities& capabilities);
std::string DotOf(const Capabilities& capabilities);

}  // namespace capfence::cli
