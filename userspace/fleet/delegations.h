// Gives a capability to a sandbox of another host. This host checks the token and the other checks
// its sandbox, with the same code as a delegation within one host.
#pragma once

#include <memory>

#include "fleet/revocations.h"

namespace capfence::fleet {

struct Receiver {
  std::string host;
  std::string sandbox;
};

struct Reminted {
  CapabilityId capability = 0;
  Sandbox receiver;  // Its name, group and epoch.
  bool has_prerequisites = false;
};

class Delegations {
 public:
  Delegations(const Context& context, const Session& session, Waiter& waiter,
              Revocations& revocations)
      : context_(context), session_(session), waiter_(waiter), revocations_(revocations) {}

  // Gives the new capability as the API shows it. `request` stands for an Idempotency-Key, or is
  // empty.
  void Delegate(const std::string& token, const Receiver& to, const Delegation& delegation,
                const std::string& request, const Done<std::string>& done);
  void Remint(const std::string& token, const Receiver& to, const Done<Reminted>& done);

 private:
  struct RemoteDelegation;

  Result<> Prepare(RemoteDelegation& remote, const Delegation& delegation) const;
  void ReadClock(const std::shared_ptr<RemoteDelegation>& remote);
  Plan PlanOffer(RemoteDelegation& remote) const;
  void SendOffer(const std::shared_ptr<RemoteDelegation>& remote);
  void Withdraw(const std::shared_ptr<RemoteDelegation>& remote, const Error& cause);
  void Finish(const RemoteDelegation& remote, const Result<Answer>& answer) const;

  const Context& context_;
  const Session& session_;
  Waiter& waiter_;
  Revocations& revocations_;
  std::map<MemberId, BootTime> clocks_;  // The latest reading that each host has given.
};

}  // namespace capfence::fleet
