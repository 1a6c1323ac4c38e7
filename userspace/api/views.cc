#include "api/views.h"

#include <algorithm>

#include "base/text.h"

namespace capfence {

namespace json = boost::json;

json::array ViewOf(const std::vector<std::string>& texts) {
  return json::array(texts.begin(), texts.end());
}

json::value OrNull(std::string_view text) {
  return text.empty() ? json::value() : json::value(text);
}

std::string_view ModeOf(const Sandbox& sandbox) { return sandbox.learning ? "learn" : "enforce"; }

void SortOldestFirst(std::vector<const Capability*>& capabilities) {
  std::ranges::sort(capabilities, {}, [](const Capability* capability) {
    return std::tie(capability->created_at, capability->from_base, capability->cls,
                    capability->scopes.allow);
  });
}

const Sandbox& Viewer::HolderOf(const Capability& capability) const {
  const bool created = change_ != nullptr && !change_->sandboxes.empty();
  return created ? change_->sandboxes.front() : controller_->graph().HolderOf(capability);
}

json::object Viewer::View(const Sandbox& sandbox) const {
  cf_sandbox unborn{};
  const bool exists = controller_->graph().sandboxes().contains(sandbox.id);
  cf_sandbox& counters = exists ? controller_->CountersOf(sandbox) : unborn;
  const ClassSet stale = controller_->graph().epochs().Stale(sandbox.epoch, sandbox.group);
  const Sandbox* parent = controller_->graph().ParentOf(sandbox);
  const auto limit = [](uint64_t most) { return most != 0 ? json::value(most) : json::value(); };
  return {{"id", sandbox.id},
          {"name", sandbox.name},
          {"parent", OrNull(parent != nullptr ? parent->name : "")},
          {"mode", exists && controller_->AwaitsEnforcement(sandbox) ? "pending" : ModeOf(sandbox)},
          {"group", sandbox.group},
          {"epoch", sandbox.epoch},
          {"state", sandbox.suspended ? "suspended" : "active"},
          {"stale", ViewOf(NamesOf(stale))},
          {"scratch", OrNull(Escape(sandbox.scratch))},
          {"private_net", sandbox.network != 0},
          {"vsock_cid", sandbox.vsock.cid != 0 ? json::value(sandbox.vsock.cid) : json::value()},
          {"vsock_path", OrNull(Escape(sandbox.vsock.path))},
          {"max_tasks", limit(sandbox.resources.tasks)},
          {"max_memory_bytes", limit(sandbox.resources.memory_bytes)},
          {"max_millicpus", limit(sandbox.resources.millicpus)},
          {"tasks", Observe(counters.tasks)},
          {"denials", Observe(counters.denied)},
          {"lost_records", Observe(counters.lost)},
          {"lost_observations", Observe(counters.unobserved)}};
}

json::object Viewer::View(const Capability& capability) {
  return View(capability, HolderOf(capability));
}

json::object Viewer::View(const Capability& capability, const Sandbox& sandbox) {
  const Graph& graph = controller_->graph();
  const auto [known, is_new] = policies_.try_emplace({sandbox.id, sandbox.epoch});
  if (is_new) {
    known->second = change_ != nullptr ? EffectivePolicyOf(graph, sandbox, change_->minted)
                                       : EffectivePolicyOf(graph, sandbox);
  }
  const EffectivePolicy& effective = known->second;
  const Sandbox& holder = HolderOf(capability);

  const bool mintable = !capability.revoked() && !capability.expired(now_) &&
                        !effective.stale[IndexOf(capability.cls)] &&
                        (*effective.ceiling)[capability.cls].allowed;
  const ScopeSet usable =
      mintable ? effective.Usable(capability.cls, capability.scopes) : ScopeSet();
  json::object view = {{"id", FormatCapabilityId(capability.id)},
                       {"parent", nullptr},
                       {"origin", OrNull(capability.origin.text())},
                       {"holder", holder.name},
                       {"holder_id", holder.id},
                       {"holder_mode", ModeOf(holder)},
                       {"class", NameOf(capability.cls)},
                       {"scopes", ViewOf(FormatScopes(capability.scopes.allow))},
                       {"except", ViewOf(FormatScopes(capability.scopes.exclude))},
                       {"usable", ViewOf(FormatScopes(usable.allow))},
                       {"usable_except", ViewOf(FormatScopes(usable.exclude))},
                       {"epoch", sandbox.epoch},
                       {"token", nullptr},
                       {"state", StateOf(capability, holder, effective, now_)},
                       {"expires", nullptr},
                       {"delegable", capability.delegable},
                       {"base", capability.from_base},
                       {"depth", capability.depth},
                       {"created_at", capability.created_at}};
  if (capability.parent != 0) view["parent"] = FormatCapabilityId(capability.parent);
  if (mintable) view["token"] = controller_->keys().Sign(ClaimsOf(capability, sandbox.epoch));
  if (capability.expires != kNever) view["expires"] = FormatTime(capability.expires);
  return view;
}

json::array Viewer::View(std::vector<const Capability*> capabilities) {
  SortOldestFirst(capabilities);
  json::array views;
  for (const Capability* capability : capabilities) views.push_back(View(*capability));
  return views;
}

}  // namespace capfence
