// What may be done with a token, and the typed refusal when it may not. A delegation is refused in
// AuthenticateToken or PlanDelegate, whose checks come in the order of the codes in base/error.h.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "graph/authorize.h"
#include "graph/grants.h"
#include "graph/token.h"

namespace capfence {

// An authentic token, whose capability may yet be dead or wrong for a receiver.
struct AuthenticToken {
  const Capability* capability;
  EpochNumber epoch;
};

// A capability's id stands for its holder's current token. An agent presents only its own.
Result<AuthenticToken> AuthenticateToken(const Graph& graph, const Keyring& keys,
                                         const Principal& actor, std::string_view token_or_id);

// Whether the token is good under its own epoch.
Result<> CheckValid(const Graph& graph, const AuthenticToken& token, BootTime now);

// Whether a token for the same capability may be made under the receiver's epoch.
Result<> CheckRemintable(const Graph& graph, const AuthenticToken& token, const Sandbox& receiver,
                         BootTime now);

struct Delegation {
  std::vector<std::string> scopes;  // None: all of the parent's.
  Terms terms;
  bool remint = false;
};

Result<Change> PlanDelegate(const Graph& graph, const Principal& actor, const AuthenticToken& token,
                            const Sandbox& receiver, const Delegation& request, BootTime now);

// The two halves of PlanDelegate. In a fleet the giver's host runs the first, and the receiver's
// the second.
Result<> CheckDelegable(const Graph& graph, const Capability& capability, BootTime now);
Result<Change> PlanReceive(const Graph& graph, const Principal& actor, const AuthenticToken& token,
                           const Sandbox& giver, const Sandbox& receiver, const Delegation& request,
                           BootTime now);

// Bounds the set algebra of one request, which runs on the daemon's only thread.
class SearchBudget {
 public:
  void Spend(const ScopeSet& held, const ScopeSet& wanted);
  Result<> Check() const;  // Fails with `limit` once it is spent.

 private:
  size_t spent_ = 0;
};

// A capability for a sandbox beneath `giver`, delegated from whichever of the giver's serves best.
Result<Capability> DeriveFrom(const Graph& graph, const Sandbox& giver, const Sandbox& child,
                              Class cls, const ScopeSet& wanted, const Terms& terms, BootTime now,
                              SearchBudget& budget);

}  // namespace capfence
