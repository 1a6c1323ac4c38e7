// The writer's side of cf_rules: a chained hash table that hooks read with no lock.
#pragma once

#include <vector>

#include "kernel/maps.h"
#include "kernel/slots.h"

namespace capfence {

class RuleTable {
 public:
  explicit RuleTable(const Maps& maps);

  size_t available() const { return pool_.available(); }
  static size_t EntriesFor(const ScopeSet& scopes);

  // Links a rule for each scope, like `pattern` but for its place and ports, and appends their
  // slots to `linked`.
  void Link(const cf_rule& pattern, const std::vector<Scope>& scopes, cf_summary& summary,
            std::vector<Slot>& linked);

  // A hook may still be on the entry. It stays whole until Free, a grace period later.
  void Unlink(Slot slot);
  void Free(Slot slot);

  // Takes over what an earlier daemon linked, and returns the slots.
  std::vector<Slot> Adopt();

 private:
  __u32& HeadOf(const cf_key& key) const;

  const cf_config* config_;
  std::span<cf_bucket> buckets_;
  std::span<cf_rule> rules_;
  SlotPool pool_;
};

}  // namespace capfence
