// What a sandbox's own grants say about one of its denials. It is kept with the denial, since
// people ask after the sandbox has ended.
#pragma once

#include <string>

#include "graph/graph.h"

namespace capfence {

struct DenialContext {
  bool left_out = false;    // An exception of a grant covers the object.
  std::string saved_file;   // A file that it may write, of which the object seems a temporary copy.
  bool own_server = false;  // The object is a port that it may listen on.
};

DenialContext ContextOf(const Graph& graph, const Sandbox& sandbox, const Grant& denied);

}  // namespace capfence
