#include "graph/users.h"

#include <ranges>

#include "graph/family.h"

namespace capfence {

std::string NameSuffixOf(const Principal& principal) {
  if (!principal.is_user()) return "";
  return "@" + (CheckName("user", principal.name()) ? principal.name()
                                                    : std::to_string(principal.owner()));
}

// If none ever was, there is no earlier one for a first binding to make stale.
const Epoch& EpochForUsers(const Graph& graph) {
  const Epochs& epochs = graph.epochs();
  for (const auto& [number, entry] : std::views::reverse(epochs.all())) {
    if (epochs.WasBound(number)) return epochs.At(number);
  }
  return epochs.Latest();
}

std::string GroupOf(const Graph& graph, const Principal& user) {
  const auto& groups = EpochForUsers(graph).policy.user_groups;
  for (const std::string& key : {user.name(), std::to_string(user.owner())}) {
    if (const auto found = groups.find(key); found != groups.end()) return found->second;
  }
  return std::string(kDefaultGroup);
}

Result<> CheckOwnersGroup(const Graph& graph, const Principal& actor, const Sandbox& sandbox) {
  if (!actor.is_user() || sandbox.group == GroupOf(graph, actor)) return {};
  return Fail(Code::kForbidden,
              "sandbox {} is in group {}, and the policy now has you in {}: start a new one",
              sandbox.name, sandbox.group, GroupOf(graph, actor));
}

Result<> CheckUserRoom(const Graph& graph, const Sandbox& holder,
                       std::span<const Capability> added) {
  if (holder.owner == 0) return {};
  size_t sandboxes = 0;
  size_t entries = 0;
  for (const Capability& capability : added) entries += EntriesOf(capability);
  for (const auto& [id, sandbox] : graph.sandboxes()) {
    if (sandbox.owner != holder.owner) continue;
    ++sandboxes;
    for (const Capability* held : graph.HeldBy(id)) entries += EntriesOf(*held);
  }
  const Limits& limits = graph.limits();
  if (graph.KnownSandbox(holder.id) == nullptr && sandboxes >= limits.user_sandboxes)
    return Fail(Code::kLimit, "a user has at most {} sandboxes: end one", limits.user_sandboxes);
  if (entries <= limits.user_entries) return {};
  return Fail(Code::kLimit,
              "the scopes of one user's sandboxes take at most {} entries: end a sandbox",
              limits.user_entries);
}

}  // namespace capfence
