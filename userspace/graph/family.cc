#include "graph/family.h"

#include <capfence/maps.h>

#include <algorithm>

namespace capfence {
namespace {

constexpr size_t kFewestEnded = 16;

// No less than what a scope takes in the kernel's table, where a long path costs much.
size_t EntriesOf(const Scope& scope) {
  if (const auto* name = std::get_if<AbstractScope>(&scope))
    return 2 + name->name.size() / CF_CHUNK;
  if (const auto* name = std::get_if<NameScope>(&scope))
    return (name->is_pattern() ? 2 : 1) + name->name.size() / CF_CHUNK;
  const auto* place = std::get_if<PathScope>(&scope);
  if (place == nullptr) return 1;
  return 1 + 2 * std::ranges::count(place->path, '/') + place->path.size() / CF_CHUNK;
}

}  // namespace

// The paths of `base` are in the table already, and the limit on children bounds the rest.
size_t EntriesOf(const Capability& capability) {
  size_t entries = 0;
  for (const Scope& scope : capability.scopes.exclude) entries += EntriesOf(scope);
  if (capability.from_base) return entries;
  for (const Scope& scope : capability.scopes.allow) entries += EntriesOf(scope);
  return entries;
}

const Sandbox& RootOf(const Graph& graph, const Sandbox& sandbox) {
  const Sandbox* root = &sandbox;
  while (const Sandbox* parent = graph.ParentOf(*root)) root = parent;
  return *root;
}

bool IsAtOrBeneath(const Graph& graph, SandboxId id, SandboxId top) {
  for (const Sandbox* at = graph.KnownSandbox(id); at != nullptr; at = graph.ParentOf(*at)) {
    if (at->id == top) return true;
  }
  return false;
}

bool NeedsBroker(const Graph& graph, const Sandbox& sandbox) {
  return RootOf(graph, sandbox).network != 0 ||
         std::ranges::any_of(graph.HeldBy(sandbox.id), [](const Capability* held) {
           return !held->revoked() && std::ranges::any_of(held->scopes.allow, HostOf);
         });
}

Result<> CheckRoomForChild(const Graph& graph, const Sandbox& parent) {
  if (std::ranges::count(parent.name, '/') >= CF_MAX_NESTING) {
    return Fail(Code::kLimit, "sandboxes nest at most {} deep", CF_MAX_NESTING);
  }
  const Sandbox& root = RootOf(graph, parent);
  // One that is destroyed keeps its room in the kernel until its last task has been reaped.
  const std::vector<const Sandbox*> family = graph.WithKnownDescendants({&root});
  const size_t ended = std::ranges::count_if(family, &Sandbox::destroyed);
  if (ended >= std::max(graph.limits().children, kFewestEnded)) {
    return Fail(Code::kLimit, "{} destroyed sandboxes beneath {} still have tasks: wait for them",
                ended, root.name);
  }
  if (family.size() - ended <= graph.limits().children) return {};
  return Fail(Code::kLimit, "there are already {} sandboxes beneath {}", graph.limits().children,
              root.name);
}

Result<> CheckFamilyRoom(const Graph& graph, const Sandbox& member,
                         std::span<const Capability> added) {
  const Sandbox& root = RootOf(graph, member);
  size_t entries = 0;
  for (const Capability& capability : added) entries += EntriesOf(capability);
  for (const Sandbox* sandbox : graph.WithKnownDescendants({&root})) {
    if (sandbox == &root) continue;
    for (const Capability* held : graph.HeldBy(sandbox->id)) entries += EntriesOf(*held);
  }
  if (entries <= graph.limits().family_entries) return {};
  return Fail(Code::kLimit,
              "the scopes held beneath {} would take more than {} entries: destroy a sandbox there",
              root.name, graph.limits().family_entries);
}

}  // namespace capfence
