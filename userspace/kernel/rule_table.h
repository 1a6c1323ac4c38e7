// The writer's side of cf_rules: a chained hash table that hooks read with no lock. It also
// holds the edges of the trie of paths.
#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "kernel/maps.h"
#include "kernel/slots.h"

namespace capfence {

class RuleTable {
 public:
  RuleTable(const Maps& maps, RulePages pages);

  // How far grants may fill it. The rest is kept for moving sandboxes to another epoch.
  size_t size() const;
  size_t used() const { return pool_.size() - pool_.available(); }
  size_t available(bool for_move) const {
    return for_move ? pool_.available() : size() - std::min(size(), used());
  }
  // `entries` must be no more than are available. Once this has passed, linking that many cannot
  // fail.
  Result<> Reserve(size_t entries);
  static size_t EntriesFor(const ScopeSet& scopes);  // At most.

  // Links the rules for each scope, like `pattern` but for their place and ports, and appends their
  // slots to `linked`.
  void Link(const cf_rule& pattern, const std::vector<Scope>& scopes, cf_summary& summary,
            std::vector<Slot>& linked);

  // For cf_rule.names.
  uint32_t HashOfNames(const std::vector<Scope>& exceptions) const;

  // The trie's node for a path, which is then kept for good.
  Slot Keep(std::string_view path);

  // Unlinks `slots`, and appends the edges of the trie that go with them. A hook may still be on
  // any of these. They stay whole until Free, a grace period later.
  void Unlink(std::vector<Slot>& slots);
  void Free(Slot slot);
  const cf_rule& At(Slot slot) const { return rules_[slot]; }

  // Takes over what an earlier daemon linked, and returns the rules.
  std::vector<Slot> Adopt();
  // After that: unlinks and returns the edges that lead to no rule.
  std::vector<Slot> UnlinkBareEdges();

 private:
  __u32& HeadOf(const cf_key& key) const;
  Slot Insert(cf_rule rule);
  void Remove(Slot slot);

  // The node for `name` beneath `node`, with any edges that it lacks.
  Slot Descend(Slot node, std::string_view name);
  std::vector<Slot> NodesTo(std::string_view path);  // From the root down.
  uint64_t HashOfName(std::string_view name) const;
  uint64_t MacOfName(std::string_view name) const;
  // The rules for one name, like `pattern`.
  std::vector<cf_rule> RulesFor(const NameScope& name, cf_rule pattern, cf_summary& summary) const;
  void LinkHost(const cf_rule& pattern, const Scope& scope, cf_summary& summary,
                std::vector<Slot>& linked);
  void Release(Slot node, std::vector<Slot>& unlinked);

  const cf_config* config_;
  std::span<cf_bucket> buckets_;
  RulePages pages_;
  std::span<cf_rule> rules_;
  SlotPool pool_;
  std::unordered_map<Slot, uint32_t> users_;  // Of each node: its rules and the edges from it.
};

}  // namespace capfence
