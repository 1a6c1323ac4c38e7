// Mints and delegates capabilities. restrictions.h revokes them.
#pragma once

#include "controller/committer.h"
#include "controller/services/trees.h"
#include "graph/delegation.h"

namespace capfence {

class CapabilityService {
 public:
  CapabilityService(const State& state, const Kernel& kernel, Committer& committer,
                    Cleanup& cleanup, Reporter& reporter)
      : state_(state),
        kernel_(kernel),
        committer_(committer),
        cleanup_(cleanup),
        reporter_(reporter) {}

  Result<Change> Mint(const Requester& by, std::string_view holder, Class cls,
                      const std::vector<std::string>& scopes, Terms terms);
  // Mints them, or for an agent delegates them from what it holds.
  Result<Change> Grant(const Requester& by, std::string_view holder, GrantSet grants,
                       const Trees& trees);
  // For a plan that mints, or that delegates from `giver` if that is not null.
  Result<Change> CommitGrant(const Requester& by, const Sandbox* giver, Change plan);

  // A refusal leaves a `delegation_refused` record.
  Result<Change> Delegate(const Requester& by, std::string_view token, std::string_view receiver,
                          Delegation request);

  struct Reminted {
    const Capability* capability;
    const Sandbox* receiver;
  };
  // Checks that a token may be made under the receiver's epoch, and records that. It is no commit.
  Result<Reminted> Remint(const Principal& actor, std::string_view token,
                          std::string_view receiver);

  // Either pointer may be null.
  void ReportRefusal(const Principal& actor, const Error& error, const Sandbox* receiver,
                     const AuthenticToken* token);

 private:
  Result<const Sandbox*> FindReceiver(const Principal& actor, Action action,
                                      std::string_view name) const;

  const State& state_;
  const Kernel& kernel_;
  Committer& committer_;
  Cleanup& cleanup_;
  Reporter& reporter_;
};

}  // namespace capfence
