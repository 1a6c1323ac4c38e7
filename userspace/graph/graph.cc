#include "graph/graph.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>

#include "base/text.h"

namespace capfence {

Graph::Graph(const Limits& limits, Snapshot snapshot)
    : limits_(limits), fence_(snapshot.fence), next_sandbox_id_(snapshot.next_sandbox_id) {
  for (auto& epoch : snapshot.epochs) epochs_.Add(std::move(epoch));
  for (const StoredEpoch& epoch : snapshot.other_epochs) epochs_.AddStored(epoch);
  for (const EpochNumber number : snapshot.bound_epochs) epochs_.MarkBound(number);
  for (const Sandbox& sandbox : snapshot.sandboxes) Put(sandbox);
  for (Capability& capability : snapshot.capabilities) Add(std::move(capability));
  for (const Secret& secret : snapshot.secrets) secrets_.emplace(secret.key(), secret);
  for (const AccessRequest& request : snapshot.requests) Put(request);
}

Result<const Secret*> Graph::FindSecret(std::string_view name, uint32_t owner) const {
  const auto found = secrets_.find(Secret::KeyOf(name, owner));
  if (found == secrets_.end()) return Fail(Code::kNotFound, "there is no secret {}", Quote(name));
  return &found->second;
}

std::vector<const Capability*> Graph::UsersOf(const Secret& secret) const {
  const Scope scope = SecretScope{secret.name};
  std::vector<const Capability*> users;
  for (const auto& [id, capability] : capabilities_) {
    if (capability.cls == Class::kSecretUse && !capability.revoked() &&
        Contains(capability.scopes, scope) && HolderOf(capability).owner == secret.owner)
      users.push_back(&capability);
  }
  return users;
}

const AccessRequest* Graph::FindRequest(uint64_t id) const {
  const auto found = requests_.find(id);
  return found != requests_.end() ? &found->second : nullptr;
}

std::vector<const AccessRequest*> Graph::RequestsOf(SandboxId sandbox) const {
  std::vector<const AccessRequest*> found;
  for (auto at = requests_of_.lower_bound({sandbox, 0});
       at != requests_of_.end() && at->first == sandbox; ++at)
    found.push_back(&requests_.at(at->second));
  return found;
}

void Graph::Put(const AccessRequest& request) {
  requests_[request.id] = request;
  requests_of_.emplace(request.sandbox, request.id);
}

void Graph::ForgetRequest(uint64_t id) {
  requests_of_.erase({requests_.at(id).sandbox, id});
  requests_.erase(id);
}

Result<const Sandbox*> Graph::FindSandbox(std::string_view name) const {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return Fail(Code::kNotFound, "there is no sandbox {}", Quote(name));
  return &sandboxes_.at(found->second);
}

const Sandbox* Graph::KnownSandbox(SandboxId id) const {
  const auto found = sandboxes_.find(id);
  return found == sandboxes_.end() ? nullptr : &found->second;
}

const Sandbox* Graph::LiveSandbox(SandboxId id) const {
  const Sandbox* known = KnownSandbox(id);
  return known == nullptr || known->destroyed() ? nullptr : known;
}

std::vector<const Sandbox*> Graph::LiveSandboxes() const {
  std::vector<const Sandbox*> live;
  for (const auto& [id, sandbox] : sandboxes_) {
    if (!sandbox.destroyed()) live.push_back(&sandbox);
  }
  return live;
}

std::vector<const Sandbox*> Graph::WithDescendants(std::vector<const Sandbox*> roots) const {
  std::vector<const Sandbox*> found = WithKnownDescendants(std::move(roots));
  std::erase_if(found, [](const Sandbox* sandbox) { return sandbox->destroyed(); });
  return found;
}

bool Graph::HasKnownChildren(SandboxId id) const {
  const auto edge = children_.lower_bound({id, 0});
  return edge != children_.end() && edge->first == id;
}

std::vector<const Sandbox*> Graph::WithKnownDescendants(std::vector<const Sandbox*> roots) const {
  std::map<SandboxId, const Sandbox*> found;
  while (!roots.empty()) {
    const Sandbox* sandbox = roots.back();
    roots.pop_back();
    if (!found.emplace(sandbox->id, sandbox).second) continue;
    for (auto edge = children_.lower_bound({sandbox->id, 0});
         edge != children_.end() && edge->first == sandbox->id; ++edge) {
      roots.push_back(&sandboxes_.at(edge->second));
    }
  }
  for (const auto& [id, sandbox] : found) roots.push_back(sandbox);
  return roots;
}

Result<const Capability*> Graph::FindCapability(CapabilityId id) const {
  const auto found = capabilities_.find(id);
  if (found == capabilities_.end()) {
    return Fail(Code::kNotFound, "there is no capability {}", FormatCapabilityId(id));
  }
  return &found->second;
}

std::vector<const Capability*> Graph::HeldBy(SandboxId holder) const {
  std::vector<const Capability*> held;
  const auto found = holdings_.find(holder);
  if (found == holdings_.end()) return held;
  for (const CapabilityId id : found->second.live) held.push_back(&capabilities_.at(id));
  for (const CapabilityId id : found->second.dead) held.push_back(&capabilities_.at(id));
  return held;
}

size_t Graph::LiveScopesOf(SandboxId holder) const {
  const auto found = holdings_.find(holder);
  return found == holdings_.end() ? 0 : found->second.live_scopes;
}

std::vector<CapabilityId> Graph::Unrevoked(std::vector<CapabilityId> roots) const {
  return Subtrees(std::move(roots),
                  [&](CapabilityId id) { return !capabilities_.at(id).revoked(); });
}

std::vector<CapabilityId> Graph::Subtrees(std::vector<CapabilityId> roots,
                                          const std::function<bool(CapabilityId)>& counts,
                                          size_t most) const {
  std::vector<CapabilityId> found;
  boost::unordered_flat_set<CapabilityId> seen(roots.size());
  while (!roots.empty() && found.size() <= most) {
    const CapabilityId id = roots.back();
    roots.pop_back();
    if (!counts(id) || !seen.insert(id).second) continue;
    found.push_back(id);
    for (auto edge = edges_.lower_bound({id, 0}); edge != edges_.end() && edge->first == id;
         ++edge) {
      roots.push_back(edge->second);
    }
  }
  return found;
}

std::vector<SandboxId> Graph::Touched(const Change& change) const {
  std::set<SandboxId> touched;
  for (const Sandbox& sandbox : change.sandboxes) touched.insert(sandbox.id);
  for (const Capability& capability : change.minted) touched.insert(capability.holder);
  for (const CapabilityId id : change.revoked) touched.insert(capabilities_.at(id).holder);
  if (change.kind == ChangeKind::kRotateSecret) {  // So that their brokers ask for the new value.
    for (const Capability* user : UsersOf(*change.secret)) touched.insert(user->holder);
  }
  if (change.first_binding) {
    for (const auto& [name, id] : by_name_) touched.insert(id);
  }
  return {touched.begin(), touched.end()};
}

void Graph::Apply(const Change& change) {
  if (change.published) {
    const std::lock_guard lock(mutex());
    epochs_.Add(change.published);
  }
  if (change.first_binding) epochs_.MarkBound(*change.first_binding);
  for (const Sandbox& sandbox : change.sandboxes) Put(sandbox);
  for (const Capability& capability : change.minted) Add(capability);
  for (const CapabilityId id : change.revoked) {
    const std::lock_guard lock(mutex());
    Capability& capability = capabilities_.at(id);
    capability.revoked_at = change.fence;
    MarkDead(capability);
  }
  if (change.secret) secrets_[change.secret->key()] = *change.secret;
  if (change.removed_secret) secrets_.erase(*change.removed_secret);
  if (change.request) Put(*change.request);
  for (const AccessRequest& request : change.covered_requests) Put(request);
  if (change.forgotten_request) ForgetRequest(*change.forgotten_request);
  fence_ = std::max(fence_, change.fence);
}

void Graph::Renumber(Change& change, Fence fence) {
  const auto set = [&](Fence& stamp) {
    const std::lock_guard lock(mutex());
    stamp = fence;
  };
  for (Sandbox& sandbox : change.sandboxes) {
    if (!sandbox.destroyed()) continue;
    sandbox.destroyed_at = fence;
    set(sandboxes_.at(sandbox.id).destroyed_at);
  }
  for (Capability& capability : change.minted) {
    capability.created_at = fence;
    set(capabilities_.at(capability.id).created_at);
  }
  for (const CapabilityId id : change.revoked) set(capabilities_.at(id).revoked_at);
  fence_ = change.fence = fence;
}

void Graph::UnloadUnusedEpochs() {
  if (!epochs_.HasManyLoaded()) return;
  std::set<EpochNumber> used;
  for (const auto& [id, sandbox] : sandboxes_) used.insert(sandbox.epoch);
  epochs_.Unload(used);
}

std::set<SandboxId> Graph::NoteExpiries(BootTime now) {
  std::set<SandboxId> holders;
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    const std::lock_guard lock(mutex());
    const Capability& expired = capabilities_.at(deadlines_.begin()->second);
    holders.insert(expired.holder);
    MarkDead(expired);
  }
  return holders;
}

std::vector<CapabilityId> Graph::ForgetOldestDead() {
  std::vector<CapabilityId> forgotten;
  for (const SandboxId holder : std::exchange(too_many_dead_, {})) {
    Trim(holdings_.at(holder), kDeadKept, forgotten);
  }
  return forgotten;
}

std::vector<CapabilityId> Graph::ForgetDeadBeyond(size_t kept) {
  std::vector<CapabilityId> forgotten;
  for (auto& [holder, holdings] : holdings_) Trim(holdings, kept, forgotten);
  return forgotten;
}

void Graph::Trim(Holdings& holdings, size_t kept, std::vector<CapabilityId>& forgotten) {
  while (holdings.dead.size() > kept) {
    const std::lock_guard lock(mutex());
    forgotten.push_back(holdings.dead.front());
    Forget(holdings.dead.front());
    holdings.dead.pop_front();
  }
}

std::vector<CapabilityId> Graph::ForgetSandbox(SandboxId id) {
  std::vector<CapabilityId> forgotten;
  Trim(holdings_.at(id), 0, forgotten);
  for (const AccessRequest* request : RequestsOf(id)) ForgetRequest(request->id);
  const std::lock_guard lock(mutex());
  holdings_.erase(id);
  too_many_dead_.erase(id);
  children_.erase({sandboxes_.at(id).parent, id});
  sandboxes_.erase(id);
  return forgotten;
}

void Graph::Put(const Sandbox& sandbox) {
  const std::lock_guard lock(mutex());
  sandboxes_.insert_or_assign(sandbox.id, sandbox);
  holdings_.try_emplace(sandbox.id);
  next_sandbox_id_ = std::max(next_sandbox_id_, sandbox.id + 1);
  if (sandbox.parent != 0) children_.emplace(sandbox.parent, sandbox.id);
  const auto named = by_name_.find(sandbox.name);
  if (!sandbox.destroyed()) {
    by_name_.insert_or_assign(sandbox.name, sandbox.id);
  } else if (named != by_name_.end() && named->second == sandbox.id) {
    by_name_.erase(named);
  }
}

void Graph::Add(Capability capability) {
  const std::lock_guard lock(mutex());
  const CapabilityId id = capability.id;
  const Capability& added = capabilities_.emplace(id, std::move(capability)).first->second;
  Holdings& holdings = holdings_.at(added.holder);
  holdings.live.insert(id);
  holdings.live_scopes += added.scope_count();
  ++live_capabilities_;
  live_scopes_ += added.scope_count();
  if (added.parent != 0) edges_.emplace(added.parent, id);
  if (added.imported) imports_.insert(id);
  if (added.expires != kNever) deadlines_.emplace(added.expires, id);
  if (added.revoked()) MarkDead(added);
}

void Graph::MarkDead(const Capability& capability) {
  Holdings& holdings = holdings_.at(capability.holder);
  if (holdings.live.erase(capability.id) == 0) return;
  holdings.dead.push_back(capability.id);
  imports_.erase(capability.id);
  holdings.live_scopes -= capability.scope_count();
  --live_capabilities_;
  live_scopes_ -= capability.scope_count();
  if (holdings.dead.size() > kDeadKept) too_many_dead_.insert(capability.holder);
  deadlines_.erase({capability.expires, capability.id});
}

// No live capability is cut off from its root: the descendants of a dead one are dead too.
void Graph::Forget(CapabilityId id) {
  edges_.erase({capabilities_.at(id).parent, id});
  capabilities_.erase(id);
}

}  // namespace capfence
