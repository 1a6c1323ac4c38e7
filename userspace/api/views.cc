#include "api/views.h"

#include <algorithm>

#include "base/text.h"
#include "graph/taps.h"

namespace capfence {

Result<Terms> TermsOf(const protocol::Terms& terms) {
  Terms read{.except = terms.except, .delegable = terms.delegable};
  if (terms.ttl) {
    CF_ASSIGN(read.ttl, ParseDuration(*terms.ttl));
  }
  return read;
}

std::optional<std::string> OrNull(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional<std::string>(text);
}

std::optional<std::string> IdOrNull(CapabilityId id) {
  return id == 0 ? std::nullopt : std::optional(FormatCapabilityId(id));
}

std::string ModeOf(const Sandbox& sandbox) { return sandbox.learning ? "learn" : "enforce"; }

void SortOldestFirst(std::vector<const Capability*>& capabilities) {
  std::ranges::sort(capabilities, {}, [](const Capability* capability) {
    return std::tie(capability->created_at, capability->from_base, capability->cls,
                    capability->scopes.allow);
  });
}

const Sandbox& Viewer::HolderOf(const Capability& capability) const {
  const bool created = change_ != nullptr && !change_->sandboxes.empty();
  return created ? change_->sandboxes.front() : state_.graph.HolderOf(capability);
}

protocol::Sandbox Viewer::View(const Sandbox& sandbox) const {
  cf_sandbox no_counts{};
  const bool exists = state_.graph.KnownSandbox(sandbox.id) != nullptr;
  cf_sandbox& counters = exists ? state_.CountersOf(sandbox) : no_counts;
  // A jailer has entered it, and has yet to execute what is to be enforced.
  const bool pending = AtomicLoad(counters.tasks) > 0 &&
                       AtomicLoad(state_.mirror.AccountOf(sandbox.id).enforce_by) > now_;
  const Sandbox* parent = state_.graph.ParentOf(sandbox);
  const auto unless_zero = [](uint64_t number) {
    return number != 0 ? std::optional(number) : std::nullopt;
  };
  std::vector<protocol::Tap> taps;
  taps.reserve(sandbox.taps.size());
  for (const Tap& tap : sandbox.taps) {
    taps.push_back({Escape(tap.device), OrNull(Escape(tap.netns)), FormatAddresses(tap),
                    OrNull(tap.mac != 0 ? FormatMac(tap.mac) : "")});
  }
  return {.id = sandbox.id,
          .name = sandbox.name,
          .parent = OrNull(parent != nullptr ? parent->name : ""),
          .mode = pending ? "pending" : ModeOf(sandbox),
          .group = sandbox.group,
          .epoch = sandbox.epoch,
          .state = sandbox.suspended ? "suspended" : "active",
          .stale = NamesOf(state_.graph.epochs().Stale(sandbox.epoch, sandbox.group)),
          .scratch = OrNull(Escape(sandbox.scratch)),
          .private_net = sandbox.network != 0,
          .vsock_cid = unless_zero(sandbox.vsock.cid),
          .vsock_path = OrNull(Escape(sandbox.vsock.path)),
          .max_tasks = unless_zero(sandbox.resources.tasks),
          .max_memory_bytes = unless_zero(sandbox.resources.memory_bytes),
          .max_millicpus = unless_zero(sandbox.resources.millicpus),
          .tasks = AtomicLoad(counters.tasks),
          .denials = AtomicLoad(counters.denied),
          .lost_records = AtomicLoad(counters.lost),
          .lost_observations = AtomicLoad(counters.unobserved),
          .owner = unless_zero(sandbox.owner),
          .nested = sandbox.nested,
          .home = OrNull(Escape(sandbox.home)),
          .taps = std::move(taps)};
}

protocol::Capability Viewer::View(const Capability& capability) {
  return View(capability, HolderOf(capability));
}

protocol::Capability Viewer::View(const Capability& capability, const Sandbox& sandbox) {
  const auto [known, is_new] = policies_.try_emplace({sandbox.id, sandbox.epoch});
  if (is_new) {
    known->second = change_ != nullptr ? EffectivePolicyOf(state_.graph, sandbox, change_->minted)
                                       : EffectivePolicyOf(state_.graph, sandbox);
  }
  const EffectivePolicy& effective = known->second;
  const Sandbox& holder = HolderOf(capability);
  const bool has_token = !capability.revoked() && !capability.expired(now_) &&
                         !effective.stale[IndexOf(capability.cls)] &&
                         (*effective.ceiling)[capability.cls].allowed;
  const ScopeSet usable =
      has_token ? effective.Usable(capability.cls, capability.scopes) : ScopeSet();
  return {.id = FormatCapabilityId(capability.id),
          .parent = IdOrNull(capability.parent),
          .origin = OrNull(capability.origin.text()),
          .holder = holder.name,
          .holder_id = holder.id,
          .holder_mode = ModeOf(holder),
          .cls = std::string(NameOf(capability.cls)),
          .scopes = FormatScopes(capability.scopes.allow),
          .except = FormatScopes(capability.scopes.exclude),
          .usable = FormatScopes(usable.allow),
          .usable_except = FormatScopes(usable.exclude),
          .epoch = sandbox.epoch,
          .token = OrNull(has_token ? state_.keys.Sign(ClaimsOf(capability, sandbox.epoch)) : ""),
          .state = std::string(StateName(StateOf(capability, holder, effective, now_))),
          .expires = OrNull(capability.expires != kNever ? FormatTime(capability.expires) : ""),
          .delegable = capability.delegable,
          .base = capability.from_base,
          .depth = capability.depth,
          .created_at = capability.created_at};
}

std::vector<protocol::Capability> Viewer::View(std::vector<const Capability*> capabilities) {
  SortOldestFirst(capabilities);
  std::vector<protocol::Capability> views;
  views.reserve(capabilities.size());
  for (const Capability* capability : capabilities) views.push_back(View(*capability));
  return views;
}

std::vector<protocol::Capability> Viewer::ViewMinted() {
  std::vector<const Capability*> capabilities;
  capabilities.reserve(change_->minted.size());
  for (const Capability& capability : change_->minted) capabilities.push_back(&capability);
  return View(std::move(capabilities));
}

}  // namespace capfence
