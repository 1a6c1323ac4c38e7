#include "kernel/mirror.h"

#include <cstring>
#include <set>

#include "graph/rolls.h"

namespace capfence {
namespace {

cf_rule RuleTemplate(cf_owner kind, Slot owner, Class cls) {
  cf_rule rule{};
  rule.key.owner = owner;
  rule.key.owner_kind = kind;
  rule.key.cls = IndexOf(cls);
  return rule;
}

cf_origin OriginOf(const Capability& capability) {
  if (capability.leased()) return CF_LEASED;
  return capability.parent != 0 ? CF_DELEGATED : CF_MINTED;
}

}  // namespace

bool MayNarrow(const cf_binding& current, const cf_binding& next, Class cls) {
  const cf_class_terms& was = current.classes[IndexOf(cls)];
  const cf_class_terms& is = next.classes[IndexOf(cls)];
  // A suspension doesn't count for fs:read, because the inotify hook checks that directly.
  return (cls != Class::kFsRead && next.suspended > current.suspended) || is.stale > was.stale ||
         is.ceiling != was.ceiling || is.prerequisites_until < was.prerequisites_until ||
         is.unleased_until < was.unleased_until;
}

cf_class_terms TermsOf(const EffectivePolicy& effective, Class cls, Slot ceiling) {
  return {effective.Earliest(cls, effective.usable_until),
          effective.Earliest(cls, effective.unleased_until), ceiling,
          effective.stale[IndexOf(cls)]};
}

bool SameTerms(const cf_binding& a, const cf_binding& b) {
  return a.epoch == b.epoch && a.suspended == b.suspended &&
         std::memcmp(a.classes, b.classes, sizeof(a.classes)) == 0;
}

Mirror::Mirror(Maps maps, GracePeriod grace, FairMutex& mutex)
    : maps_(std::move(maps)),
      grace_(std::move(grace)),
      mutex_(&mutex),
      rules_(maps_, std::move(maps_.rules)),
      sandbox_slots_(maps_.sandboxes.size()),
      binding_slots_(maps_.bindings.size(), Maps::kProbeBinding + 1),
      ceiling_slots_(maps_.ceilings.size()),
      capability_slots_(maps_.capabilities.size()),
      ceiling_users_(maps_.ceilings.size()) {}

Mirror::CeilingKey Mirror::KeyOf(Class cls, const ClassRule& rule) {
  return {cls, rule.scopes.allow, rule.scopes.exclude};
}

Result<> Mirror::Reserve(const Graph& graph, const Change& change, size_t touched) {
  const size_t for_restrictions = maps_.bindings.size() / 32;
  if (TryReserve(graph, change, touched, for_restrictions)) return {};
  CF_TRY(ReclaimAll());
  return TryReserve(graph, change, touched, 0);
}

Result<> Mirror::TryReserve(const Graph& graph, const Change& change, size_t touched,
                            size_t spare_bindings) {
  size_t sandboxes = 0;
  size_t rules = 0;
  std::set<const Ceiling*> seen;
  std::set<CeilingKey> ceilings;
  for (const Sandbox& sandbox : change.sandboxes) {
    sandboxes += sandboxes_.contains(sandbox.id) ? 0 : 1;
    const Ceiling& ceiling = EpochAfter(graph, change, sandbox).policy.CeilingFor(sandbox.group);
    if (!seen.insert(&ceiling).second) continue;
    for (const Class cls : kAllClasses) {
      CeilingKey key = KeyOf(cls, ceiling[cls]);
      if (ceiling[cls].allowed && !ceiling_keys_.contains(key) &&
          ceilings.insert(std::move(key)).second) {
        rules += RuleTable::EntriesFor(ceiling[cls].scopes);
      }
    }
  }
  for (const Capability& minted : change.minted) rules += RuleTable::EntriesFor(minted.scopes);

  const bool is_move = sandboxes == 0 && change.minted.empty();
  const size_t kept_ceilings =
      is_move ? 0 : std::min(ceiling_slots_.available(), ceiling_slots_.size() / 2);
  std::unique_lock lock(*mutex_);
  for (const auto& [map, needed, available] :
       {std::tuple("cf_sandboxes", sandboxes, sandbox_slots_.available()),
        {"cf_bindings", touched + spare_bindings, binding_slots_.available()},
        {"cf_ceilings", ceilings.size(), ceiling_slots_.available() - kept_ceilings},
        {"cf_capabilities", change.minted.size(), capability_slots_.available()},
        {"cf_rules", rules, rules_.available(is_move)}}) {
    if (needed > available) return Fail(Code::kLimit, "the kernel map {} is full", map);
  }
  reserved_bindings_ = touched;
  lock.unlock();
  return rules_.Reserve(rules);
}

std::vector<MapUse> Mirror::Use() const {
  const auto use = [](std::string_view map, size_t size, size_t available) {
    return MapUse{map, size - available, size};
  };
  const std::lock_guard lock(*mutex_);
  return {use("cf_sandboxes", maps_.sandboxes.size(), sandbox_slots_.available()),
          use("cf_bindings", maps_.bindings.size(), binding_slots_.available()),
          use("cf_ceilings", maps_.ceilings.size(), ceiling_slots_.available()),
          use("cf_capabilities", maps_.capabilities.size(), capability_slots_.available()),
          use("cf_rules", rules_.size(), rules_.available(false))};
}

void Mirror::Stage(const Graph& graph, const Change& change, std::span<const SandboxId> touched) {
  for (const Sandbox& sandbox : change.sandboxes) StageSandbox(sandbox);
  for (const Capability& capability : change.minted) StageCapability(capability);
  for (const CapabilityId id : change.revoked) {
    const Capability& capability = graph.capabilities().at(id);
    staged_.ends.push_back(&maps_.capabilities[capabilities_.at(id).slot].revoked_at);
    if (__u64* word = NarrowedWord(capability.holder, capability.cls))
      staged_.starts.push_back(word);
  }
  CeilingCache cache;
  for (const SandboxId id : touched) {
    StageBinding(graph, graph.sandboxes().at(id), cache);
    staged_.starts.push_back(&EntryOf(id).changed);  // This invalidates its tasks' verdict caches.
  }
}

void Mirror::Stamp(Fence fence) {
  for (__u64* word : staged_.starts) AtomicStore(*word, fence);
  for (__u64* word : staged_.ends) AtomicStore(*word, std::min<Fence>(*word, fence));
  for (const Slot slot : staged_.bindings) {
    cf_binding& binding = maps_.bindings[slot];
    AtomicStore(binding.from, fence);
    if (binding.previous != 0) retired_.bindings.push_back(binding.previous);
  }
  staged_ = {};
  reserved_bindings_ = 0;
}

__u64* Mirror::NarrowedWord(SandboxId id, Class cls) const {
  if (cls == Class::kFsRead) return &AccountOf(id).reading_narrowed;
  return cls == Class::kFsWrite ? &AccountOf(id).writing_narrowed : nullptr;
}

void Mirror::StageSandbox(const Sandbox& sandbox) {
  const std::lock_guard lock(*mutex_);
  const auto [known, is_new] = sandboxes_.try_emplace(sandbox.id);
  if (is_new) known->second = sandbox_slots_.Take();
  cf_sandbox& entry = maps_.sandboxes[known->second];
  if (is_new) {
    // Not `tasks`: a launcher with an old ticket may be about to take back its increment.
    entry.binding = entry.denied = entry.lost = entry.reported = entry.unobserved = 0;
    entry.summary = {};
    entry.destroyed_at = kNever;
    maps_.accounts[known->second] = {.flags = CF_TRACKED,
                                     .user = static_cast<uint16_t>(CF_USER_INDEX(sandbox.owner))};
    if (sandbox.nested) maps_.accounts[known->second].flags |= CF_NESTED;
    entry.rates = entry.family_rates = {};
    entry.learning = sandbox.learning ? 1 : 0;
    entry.network = sandbox.network;
    entry.own_mounts = entry.parent = entry.family = 0;
    if (const auto parent = sandboxes_.find(sandbox.parent); parent != sandboxes_.end()) {
      entry.parent = cf_handle(parent->first, parent->second);
      entry.family = maps_.FamilyOf(parent->second);
    }
    AtomicStore(entry.launch_epoch, sandbox.epoch);
  }
  if (sandbox.destroyed()) {
    AtomicStore(entry.launch_epoch, kNever);
    staged_.ends.push_back(&entry.destroyed_at);
  }
  std::atomic_ref flags(maps_.accounts[known->second].flags);
  sandbox.taps.empty() ? flags &= ~__u64{CF_HAS_TAP} : flags |= CF_HAS_TAP;
  if (entry.cid != sandbox.vsock.cid) AtomicStore(entry.cid, sandbox.vsock.cid);
  AtomicStore(entry.id, sandbox.id);
}

void Mirror::StageCapability(const Capability& capability) {
  const Slot slot = capability_slots_.Take();
  cf_capability& entry = maps_.capabilities[slot];
  entry = {0, CF_STAGED, capability.revoked_at, capability.expires};
  AtomicStore(entry.id, capability.id);
  staged_.starts.push_back(&entry.from);
  std::unique_lock lock(*mutex_);
  MirroredCapability& mirrored = capabilities_[capability.id] = {slot};
  lock.unlock();
  LinkRules(capability, capability.scopes, mirrored);
}

// Exclusions come first in both of these, so that nothing is allowed without them.
void Mirror::LinkRules(const Capability& capability, const ScopeSet& scopes,
                       MirroredCapability& mirrored) {
  cf_summary& summary = EntryOf(capability.holder).summary;
  cf_rule exception = RuleTemplate(CF_OWNER_CAPABILITY, mirrored.slot, capability.cls);
  exception.capability = mirrored.slot;
  exception.excludes = 1;
  rules_.Link(exception, scopes.exclude, summary, mirrored.rules);

  cf_rule grant = RuleTemplate(CF_OWNER_SANDBOX, SlotOf(capability.holder), capability.cls);
  grant.capability = mirrored.slot;
  grant.has_exceptions = scopes.exclude.empty() ? 0 : 1;
  grant.names_file = capability.names_files ? 1 : 0;
  grant.origin = OriginOf(capability);
  grant.names = rules_.HashOfNames(scopes.exclude);
  rules_.Link(grant, scopes.allow, summary, mirrored.rules);
}

void Mirror::LinkRules(Slot ceiling, Class cls, const ScopeSet& scopes) {
  cf_summary& summary = maps_.ceilings[ceiling].summary;
  cf_rule pattern = RuleTemplate(CF_OWNER_CEILING, ceiling, cls);
  pattern.excludes = 1;
  rules_.Link(pattern, scopes.exclude, summary, ceilings_.at(ceiling).rules);
  pattern.excludes = 0;
  rules_.Link(pattern, scopes.allow, summary, ceilings_.at(ceiling).rules);
}

Slot Mirror::AddBinding(const cf_binding& binding) {
  for (const cf_class_terms& terms : binding.classes) ++ceiling_users_[terms.ceiling];
  const Slot slot = binding_slots_.Take();
  maps_.bindings[slot] = binding;
  return slot;
}

Slot Mirror::BindingInForce(const cf_sandbox& entry) const {
  const cf_binding& newest = maps_.bindings[entry.binding];
  return newest.from == CF_STAGED ? newest.previous : static_cast<Slot>(entry.binding);
}

// An inotify watch whose path the kernel no longer has can't be judged again, so any narrowing of
// fs:read ends it. To spare such watches, a new ceiling counts as a narrowing for a family that has
// some only if it takes from what the sandbox holds.
bool Mirror::KeepsInotifyAccess(const Graph& graph, const Sandbox& sandbox,
                                EpochNumber before) const {
  cf_account& family = maps_.accounts[maps_.FamilyOf(SlotOf(sandbox.id))];
  if (before == 0 || before == sandbox.epoch || (AtomicLoad(family.flags) & CF_HAD_WATCH) == 0)
    return false;
  const ClassRule& was = graph.epochs().CeilingOf(before, sandbox.group)[Class::kFsRead];
  const ClassRule& is = graph.epochs().CeilingOf(sandbox.epoch, sandbox.group)[Class::kFsRead];
  return std::ranges::all_of(graph.HeldBy(sandbox.id), [&](const Capability* held) {
    return held->cls != Class::kFsRead || held->revoked() ||
           Covers(is.Within(held->scopes), was.Within(held->scopes));
  });
}

void Mirror::StageBinding(const Graph& graph, const Sandbox& sandbox, CeilingCache& cache) {
  cf_sandbox& entry = EntryOf(sandbox.id);
  const EffectivePolicy effective = EffectivePolicyOf(graph, sandbox);
  // A restriction may replace this at any time, but with one that has the same ceilings.
  const cf_binding& known = maps_.bindings[AtomicLoad(entry.binding)];
  cf_binding next{sandbox.id, sandbox.epoch, CF_STAGED, 0, sandbox.suspended};
  for (const Class cls : kAllClasses) {
    const size_t i = IndexOf(cls);
    const Slot ceiling = known.epoch == sandbox.epoch
                             ? known.classes[i].ceiling
                             : StageCeiling(cls, (*effective.ceiling)[cls], cache);
    next.classes[i] = TermsOf(effective, cls, ceiling);
  }
  constexpr size_t kRead = IndexOf(Class::kFsRead);
  const bool reads_as_much =
      known.from != CF_STAGED && KeepsInotifyAccess(graph, sandbox, known.epoch);
  const std::lock_guard lock(*mutex_);
  cf_binding& newest = maps_.bindings[entry.binding];
  if (SameTerms(newest, next)) return;
  next.previous = BindingInForce(entry);
  for (const Class cls : {Class::kFsRead, Class::kFsWrite}) {
    if (next.previous == 0) continue;
    cf_binding before = maps_.bindings[next.previous];
    if (reads_as_much) before.classes[kRead].ceiling = next.classes[kRead].ceiling;
    if (MayNarrow(before, next, cls)) staged_.starts.push_back(NarrowedWord(sandbox.id, cls));
  }
  if (newest.from == CF_STAGED) {  // No hook reads its terms.
    newest.suspended = next.suspended;
    std::ranges::copy(next.classes, newest.classes);
    return;
  }
  reserved_bindings_ -= std::min<size_t>(reserved_bindings_, 1);
  staged_.bindings.push_back(AddBinding(next));
  AtomicStore(entry.binding, staged_.bindings.back());
}

Slot Mirror::StageCeiling(Class cls, const ClassRule& rule, CeilingCache& cache) {
  if (!rule.allowed) return 0;
  Slot& slot = cache[&rule];
  if (slot != 0) return slot;
  const auto [key, is_new] = ceiling_keys_.try_emplace(KeyOf(cls, rule));
  if (!is_new) return slot = key->second;

  slot = key->second = ceiling_slots_.Take();
  ceilings_[slot] = {key};
  maps_.ceilings[slot].summary = {};
  LinkRules(slot, cls, rule.scopes);
  return slot;
}

}  // namespace capfence
