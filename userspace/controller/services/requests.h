// Approves a sandbox's requests. Making or denying one is a plain commit, and needs no service.
#pragma once

#include <string>
#include <vector>

#include "controller/services/capabilities.h"

namespace capfence {

struct Approval {
  uint64_t request = 0;
  std::vector<std::string> scopes;  // None: all that it asks for.
  Terms terms;
  std::string answer;
  std::optional<ProtectedPaths> found;  // As in Trees.
};

class RequestService {
 public:
  RequestService(const Graph& graph, Cleanup& cleanup, CapabilityService& capabilities)
      : graph_(graph), cleanup_(cleanup), capabilities_(capabilities) {}

  Result<Change> Approve(const Requester& by, const Approval& approval);

 private:
  const Graph& graph_;
  Cleanup& cleanup_;
  CapabilityService& capabilities_;
};

}  // namespace capfence
