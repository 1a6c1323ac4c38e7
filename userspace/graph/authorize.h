// What a principal may see and do. An agent has the sandboxes beneath its own, and learns nothing
// of any other: not even whether it exists. The same goes for a user and the sandboxes that they
// own.
#pragma once

#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace capfence {

enum class Action : uint8_t {
  // On a sandbox.
  kSee,         // Or on a capability.
  kControl,     // Destroy it, launch a command in it, or decide on its requests.
  kUseTokenOf,  // Delegate, re-mint or verify a token that it holds.
  kDelegateTo,
  kRemintFor,
  // On a capability.
  kRevoke,
  // On nothing in particular.
  kUseApi,
  kCreateSandbox,
  kAsk,         // Make a request, which only an agent can.
  kAdminister,  // Whatever has no action of its own.
  kOwn,  // Mint, suspend and resume, keep secrets, and read records: for what the principal owns.
  kSelectGroup,
  kLearn,
  kSetQuotas,
  kMakeNetwork,
  kDeferEnforcement,
  kFollowLinks,  // Have the daemon, which is root, look at the files that a request names.
};

struct ActionTarget {
  // Asks only whether the principal could ever do this. That needs no lock on the graph.
  static ActionTarget Any() { return {nullptr, 0}; }
  // The sandbox need not exist.
  static ActionTarget Of(const Graph& graph, SandboxId sandbox) { return {&graph, sandbox}; }
  static ActionTarget Of(const Graph& graph, const Capability& capability) {
    return {&graph, capability.holder, &capability};
  }

  const Graph* graph;
  SandboxId sandbox;
  const Capability* capability;

 private:
  // So that nobody gets Any() by leaving a target out.
  ActionTarget(const Graph* in, SandboxId id, const Capability* held = nullptr)
      : graph(in), sandbox(id), capability(held) {}
};

// Every question of permission is answered here. It fails with the error for the caller.
Result<> Authorize(const Principal& principal, Action action, const ActionTarget& target);
inline bool May(const Principal& principal, Action action) {
  return Authorize(principal, action, ActionTarget::Any()).has_value();
}

// An agent may leave its own name off the front of a child's, and a user their own off the end.
std::string FullName(const Principal& principal, std::string_view name);

// These find only what the principal may see.
Result<const Sandbox*> FindSandbox(const Graph& graph, const Principal& principal,
                                   std::string_view name);
Result<const Capability*> FindCapability(const Graph& graph, const Principal& principal,
                                         CapabilityId id);
std::vector<const Sandbox*> ListSandboxes(const Graph& graph, const Principal& principal);

}  // namespace capfence
