// The state after the latest commit: epochs, sandboxes, and the forest of capabilities.
#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "base/fair_mutex.h"
#include "graph/change.h"
#include "graph/epochs.h"

namespace capfence {

// The graph as the store holds it.
struct Snapshot {
  Fence fence = 0;
  SandboxId next_sandbox_id = 1;
  std::vector<std::shared_ptr<const Epoch>> epochs;  // Those in use, and the latest few.
  std::vector<EpochNumber> bound_epochs;
  std::vector<Sandbox> sandboxes;
  std::vector<Capability> capabilities;  // The revoked ones first, oldest revocation first.
  std::vector<StoredEpoch> other_epochs;
  std::vector<Secret> secrets;
  std::vector<AccessRequest> requests;
};

// One thread changes it, and reads it with no lock. Any other reads it under mutex(), which a
// change takes for one sandbox or capability at a time. Such a reader can see half of a change.
class Graph {
 public:
  Graph(const Limits& limits, Snapshot snapshot);

  FairMutex& mutex() const { return *mutex_; }
  const Limits& limits() const { return limits_; }
  Fence fence() const { return fence_; }
  SandboxId next_sandbox_id() const { return next_sandbox_id_; }
  const Epochs& epochs() const { return epochs_; }

  // By id, which is the order of creation. Destroyed ones are here until they are forgotten.
  const std::map<SandboxId, Sandbox>& sandboxes() const { return sandboxes_; }
  size_t live_sandbox_count() const { return by_name_.size(); }
  Result<const Sandbox*> FindSandbox(std::string_view name) const;
  const Sandbox* KnownSandbox(SandboxId id) const;  // Null if it is unknown.
  const Sandbox* LiveSandbox(SandboxId id) const;   // Null if it is unknown or destroyed.
  std::vector<const Sandbox*> LiveSandboxes() const;
  // Null if it has none.
  const Sandbox* ParentOf(const Sandbox& sandbox) const { return KnownSandbox(sandbox.parent); }
  // The live ones among `roots` and beneath them, each once, and parents first.
  std::vector<const Sandbox*> WithDescendants(std::vector<const Sandbox*> roots) const;
  // The same, with the destroyed ones that are not yet forgotten.
  std::vector<const Sandbox*> WithKnownDescendants(std::vector<const Sandbox*> roots) const;
  bool HasKnownChildren(SandboxId id) const;

  const std::unordered_map<CapabilityId, Capability>& capabilities() const { return capabilities_; }
  Result<const Capability*> FindCapability(CapabilityId id) const;
  const Sandbox& HolderOf(const Capability& capability) const {
    return sandboxes_.at(capability.holder);
  }
  std::vector<const Capability*> HeldBy(SandboxId holder) const;  // Dead ones too, in no order.
  // The live ones whose parents are on other hosts.
  const std::set<CapabilityId>& imports() const { return imports_; }
  BootTime lease() const { return lease_; }  // When leased capabilities stop counting.
  size_t live_capability_count() const { return live_capabilities_; }
  size_t live_scopes() const { return live_scopes_; }
  size_t LiveScopesOf(SandboxId holder) const;

  // Only for the thread that changes the graph.
  const std::map<std::string, Secret, std::less<>>& secrets() const { return secrets_; }
  Result<const Secret*> FindSecret(std::string_view name, uint32_t owner) const;
  // The capabilities that name it, and are not revoked.
  std::vector<const Capability*> UsersOf(const Secret& secret) const;

  // These too are only for that thread.
  const AccessRequest* FindRequest(uint64_t id) const;                    // Null if it is unknown.
  std::vector<const AccessRequest*> RequestsOf(SandboxId sandbox) const;  // Oldest first.

  // Those of `roots` and their descendants that are not yet revoked, each once.
  std::vector<CapabilityId> Unrevoked(std::vector<CapabilityId> roots) const;
  // The same, for those that `counts` accepts. It stops once it has more than `most`.
  std::vector<CapabilityId> Subtrees(std::vector<CapabilityId> roots,
                                     const std::function<bool(CapabilityId)>& counts,
                                     size_t most = SIZE_MAX) const;

  Change NewChange(ChangeKind kind, const Principal& actor) const {
    return {kind, actor, fence_ + 1};
  }
  // The sandboxes whose effective policy `change` could alter.
  std::vector<SandboxId> Touched(const Change& change) const;
  void Apply(const Change& change);
  // Gives an applied change a later fence value, because other commits were made before it.
  void Renumber(Change& change, Fence fence);

  void SetLease(BootTime end) { lease_ = end; }

  // The rest is housekeeping. It gives or takes no access, so it needs no commit.

  void SetEpochLoader(Epochs::Loader loader) { epochs_.SetLoader(std::move(loader)); }
  // Ends every reference to an epoch that no sandbox is bound to.
  void UnloadUnusedEpochs();
  // Stops counting expired capabilities against the limits. Returns who held them.
  std::set<SandboxId> NoteExpiries(BootTime now);
  // Forgets the oldest dead capabilities of each sandbox that has too many, and returns them.
  std::vector<CapabilityId> ForgetOldestDead();
  // The same, down to `kept` in every sandbox, for when the maps are full.
  std::vector<CapabilityId> ForgetDeadBeyond(size_t kept);
  // Forgets a destroyed sandbox that has no known children, and returns the capabilities that go
  // with it.
  std::vector<CapabilityId> ForgetSandbox(SandboxId id);

 private:
  struct Holdings {
    std::unordered_set<CapabilityId> live;
    std::deque<CapabilityId> dead;
    size_t live_scopes = 0;
  };

  void Put(const Sandbox& sandbox);
  void Put(const AccessRequest& request);
  void ForgetRequest(uint64_t id);
  void Add(Capability capability);
  void MarkDead(const Capability& capability);
  void Forget(CapabilityId id);
  void Trim(Holdings& holdings, size_t kept, std::vector<CapabilityId>& forgotten);

  std::unique_ptr<FairMutex> mutex_ = std::make_unique<FairMutex>();
  Limits limits_;
  Fence fence_;
  SandboxId next_sandbox_id_;
  Epochs epochs_;
  std::map<SandboxId, Sandbox> sandboxes_;
  std::map<std::string, SandboxId, std::less<>> by_name_;
  std::set<std::pair<SandboxId, SandboxId>> children_;  // Parent, child.
  std::unordered_map<CapabilityId, Capability> capabilities_;
  std::unordered_map<SandboxId, Holdings> holdings_;
  std::set<std::pair<CapabilityId, CapabilityId>> edges_;  // Parent, child.
  std::set<std::pair<BootTime, CapabilityId>> deadlines_;
  std::set<SandboxId> too_many_dead_;
  std::set<CapabilityId> imports_;
  std::map<std::string, Secret, std::less<>> secrets_;  // By key.
  std::map<uint64_t, AccessRequest> requests_;
  std::set<std::pair<SandboxId, uint64_t>> requests_of_;
  BootTime lease_ = 0;
  size_t live_capabilities_ = 0;
  size_t live_scopes_ = 0;
};

}  // namespace capfence
