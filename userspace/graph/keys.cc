#include "graph/keys.h"

#include <algorithm>

namespace capfence {

Change PlanRotation(const Graph& graph, const Keyring& keys) {
  Change change = graph.NewChange("rotate_key");
  change.added_key = {keys.Ids().back() + 1, RandomBytes(Keyring::kKeyBytes)};
  change.facts = {{"key", change.added_key->id}};
  return change;
}

Result<Change> PlanRetirement(const Graph& graph, const Keyring& keys, uint64_t id) {
  const std::vector<uint32_t> ids = keys.Ids();
  if (std::ranges::count(ids, id) == 0) return Fail(Code::kNotFound, "there is no key {}", id);
  if (id == ids.back()) {
    return Fail(Code::kBadRequest, "key {} is the one that signs: rotate first", id);
  }
  Change change = graph.NewChange("retire_key");
  change.retired_key = static_cast<uint32_t>(id);
  change.only_restricts = true;
  change.facts = {{"key", id}};
  return change;
}

}  // namespace capfence
