#include "kernel/mirror.h"

#include <cstring>
#include <set>

#include "graph/rolls.h"
#include "graph/standing.h"

namespace capfence {
namespace {

cf_rule Pattern(cf_owner kind, Slot owner, Class cls) {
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

bool SameTerms(const cf_binding& a, const cf_binding& b) {
  return a.epoch == b.epoch && a.suspended == b.suspended &&
         std::memcmp(a.classes, b.classes, sizeof(a.classes)) == 0;
}

}  // namespace

Mirror::Mirror(Maps maps, GracePeriod grace)
    : maps_(std::move(maps)),
      grace_(std::move(grace)),
      rules_(maps_, std::move(maps_.rules)),
      sandbox_slots_(maps_.sandboxes.size()),
      binding_slots_(maps_.bindings.size(), Maps::kProbeBinding + 1),
      ceiling_slots_(maps_.ceilings.size()),
      capability_slots_(maps_.capabilities.size()) {}

Mirror::CeilingKey Mirror::KeyOf(Class cls, const ClassRule& rule) {
  return {cls, rule.scopes.allow, rule.scopes.exclude};
}

Result<> Mirror::Reserve(const Graph& graph, const Change& change, size_t touched) {
  if (TakeRoom(graph, change, touched)) return {};
  CF_TRY(ReclaimAll());
  return TakeRoom(graph, change, touched);
}

Result<> Mirror::TakeRoom(const Graph& graph, const Change& change, size_t touched) {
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

  for (const auto& [map, needed, available] :
       {std::tuple("cf_sandboxes", sandboxes, sandbox_slots_.available()),
        {"cf_bindings", touched, binding_slots_.available()},
        {"cf_ceilings", ceilings.size(), ceiling_slots_.available()},
        {"cf_capabilities", change.minted.size(), capability_slots_.available()},
        {"cf_rules", rules, rules_.available()}}) {
    if (needed > available) return Fail(Code::kLimit, "the kernel map {} is full", map);
  }
  return rules_.Reserve(rules);
}

std::vector<MapUse> Mirror::Use() const {
  const auto use = [](std::string_view map, size_t size, size_t available) {
    return MapUse{map, size - available, size};
  };
  return {use("cf_sandboxes", maps_.sandboxes.size(), sandbox_slots_.available()),
          use("cf_bindings", maps_.bindings.size(), binding_slots_.available()),
          use("cf_ceilings", maps_.ceilings.size(), ceiling_slots_.available()),
          use("cf_capabilities", maps_.capabilities.size(), capability_slots_.available()),
          use("cf_rules", rules_.size(), rules_.available())};
}

void Mirror::Stage(const Graph& graph, const Change& change, std::span<const SandboxId> touched) {
  for (const Sandbox& sandbox : change.sandboxes) StageSandbox(sandbox);
  for (const Capability& capability : change.minted) StageCapability(capability);
  for (const CapabilityId id : change.revoked) {
    Publish(maps_.capabilities[capabilities_.at(id).slot].revoked_at, change.fence);
  }
  CeilingCache cache;
  for (const SandboxId id : touched) {
    StageBinding(graph, graph.sandboxes().at(id), cache);
    Publish(EntryOf(id).changed, change.fence);  // Its tasks forget what they remember.
  }
}

void Mirror::StageSandbox(const Sandbox& sandbox) {
  const auto [known, is_new] = sandboxes_.try_emplace(sandbox.id);
  if (is_new) known->second = sandbox_slots_.Take();
  cf_sandbox& entry = maps_.sandboxes[known->second];
  if (is_new) {
    // Not `tasks`: a launcher with an old ticket may be about to take back its increment.
    entry.binding = entry.denied = entry.lost = entry.reported = entry.unobserved = 0;
    entry.summary = {};
    entry.pace = entry.family_pace = {};
    entry.learning = sandbox.learning ? 1 : 0;
    entry.network = sandbox.network;
    entry.own_mounts = entry.parent = entry.family = 0;
    if (const auto parent = sandboxes_.find(sandbox.parent); parent != sandboxes_.end()) {
      const Slot above = maps_.sandboxes[parent->second].family;
      entry.parent = cf_handle(parent->first, parent->second);
      entry.family = above != 0 ? above : parent->second;
    }
    Publish(entry.launch_epoch, sandbox.epoch);
  }
  if (sandbox.destroyed()) Publish(entry.launch_epoch, kNever);
  if (entry.cid != sandbox.vsock.cid) Publish(entry.cid, sandbox.vsock.cid);
  Publish(entry.destroyed_at, sandbox.destroyed_at);
  Publish(entry.id, sandbox.id);
}

void Mirror::StageCapability(const Capability& capability) {
  MirroredCapability& mirrored = capabilities_[capability.id];
  mirrored.slot = capability_slots_.Take();
  cf_capability& entry = maps_.capabilities[mirrored.slot];
  entry = {0, capability.created_at, capability.revoked_at, capability.expires};
  Publish(entry.id, capability.id);

  cf_summary& summary = EntryOf(capability.holder).summary;
  cf_rule exception = Pattern(CF_OWNER_CAPABILITY, mirrored.slot, capability.cls);
  exception.capability = mirrored.slot;
  exception.excludes = 1;
  rules_.Link(exception, capability.scopes.exclude, summary, mirrored.rules);

  cf_rule grant = Pattern(CF_OWNER_SANDBOX, SlotOf(capability.holder), capability.cls);
  grant.capability = mirrored.slot;
  grant.has_exceptions = capability.scopes.exclude.empty() ? 0 : 1;
  grant.names_file = capability.names_files ? 1 : 0;
  grant.origin = OriginOf(capability);
  grant.names = rules_.HashOfNames(capability.scopes.exclude);
  rules_.Link(grant, capability.scopes.allow, summary, mirrored.rules);
}

void Mirror::StageBinding(const Graph& graph, const Sandbox& sandbox, CeilingCache& cache) {
  cf_sandbox& entry = EntryOf(sandbox.id);
  const auto previous = static_cast<Slot>(entry.binding);
  const cf_binding& current = maps_.bindings[previous];
  const Standing standing = StandingOf(graph, sandbox);

  cf_binding next{sandbox.id, sandbox.epoch, graph.fence(), previous, sandbox.suspended};
  for (const Class cls : kAllClasses) {
    const size_t i = IndexOf(cls);
    const Slot ceiling = current.epoch == sandbox.epoch
                             ? current.classes[i].ceiling
                             : StageCeiling(cls, (*standing.ceiling)[cls], cache);
    next.classes[i] = {standing.Earliest(cls, standing.usable_until),
                       standing.Earliest(cls, standing.unleased_until), ceiling, standing.stale[i]};
  }
  if (SameTerms(current, next)) return;

  for (const cf_class_terms& terms : next.classes) {
    if (terms.ceiling != 0) ++ceilings_.at(terms.ceiling).users;
  }
  const Slot slot = binding_slots_.Take();
  maps_.bindings[slot] = next;
  Publish(entry.binding, slot);
  if (previous != 0) retired_.bindings.push_back(previous);
}

Slot Mirror::StageCeiling(Class cls, const ClassRule& rule, CeilingCache& cache) {
  if (!rule.allowed) return 0;
  Slot& slot = cache[&rule];
  if (slot != 0) return slot;
  const auto [key, is_new] = ceiling_keys_.try_emplace(KeyOf(cls, rule));
  if (!is_new) return slot = key->second;

  slot = key->second = ceiling_slots_.Take();
  MirroredCeiling& mirrored = ceilings_[slot] = {key};
  cf_summary& summary = maps_.ceilings[slot].summary = {};
  cf_rule pattern = Pattern(CF_OWNER_CEILING, slot, cls);
  rules_.Link(pattern, rule.scopes.allow, summary, mirrored.rules);
  pattern.excludes = 1;
  rules_.Link(pattern, rule.scopes.exclude, summary, mirrored.rules);
  return slot;
}

}  // namespace capfence
