// This host as fleet/ sees it. The fleet's changes reach this host's fence through here.
#pragma once

#include "controller/host/same_files.h"
#include "controller/services/capabilities.h"
#include "controller/services/policy.h"
#include "graph/imports.h"

namespace capfence {

class FleetService {
 public:
  FleetService(State& state, Committer& committer, Cleanup& cleanup, Reporter& reporter,
               CapabilityService& capabilities, PolicyService& policy)
      : state_(state),
        committer_(committer),
        cleanup_(cleanup),
        reporter_(reporter),
        capabilities_(capabilities),
        policy_(policy) {}

  const Graph& graph() const { return state_.graph; }
  // Random. It lasts as long as the maps, and so as long as the sandboxes.
  uint64_t incarnation() const;
  void SetGate(std::function<Result<>(const Change&)> gate) { committer_.SetGate(std::move(gate)); }
  // Says that every commit so far is good until then. The lease never gets shorter.
  void ExtendLease(BootTime end);

  // Only the operator sends a token to another host.
  Result<AuthenticToken> Authenticate(std::string_view token) const {
    return AuthenticateToken(state_.graph, state_.keys, Principal::Operator(), token);
  }
  bool HasOwnMounts(const Sandbox& sandbox) const {
    return capfence::HasOwnMounts(state_, sandbox);
  }
  Result<Epoch> ReadPolicy(PolicyFile file) const { return policy_.Read(std::move(file)); }
  Result<> TryPolicy(PolicyFile file, const Publication& request, bool keep_filters) {
    return policy_.Try(std::move(file), request, keep_filters);
  }

  // Each of these is one commit.
  Result<Change> AdoptEpoch(Epoch epoch, bool apply, const std::string& host);
  Result<Change> MarkBound(EpochNumber number);
  Result<Change> Receive(const Import& import);
  Result<Change> RevokeImports(const std::vector<CapabilityId>& imports);

  void Report(std::string event, std::vector<Fact> facts) {
    reporter_.Report(Principal::Daemon(), std::move(event), std::move(facts));
  }
  void ReportRefusal(const Error& error, const AuthenticToken* token) {  // It may be null.
    capabilities_.ReportRefusal(Principal::Operator(), error, nullptr, token);
  }

 private:
  State& state_;
  Committer& committer_;
  Cleanup& cleanup_;
  Reporter& reporter_;
  CapabilityService& capabilities_;
  PolicyService& policy_;
};

}  // namespace capfence
