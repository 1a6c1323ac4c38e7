// The restrictions that the kernel has and the state store lacks. They are kept in the map
// cf_pending, which needs no file system and outlives the daemon. Use it under the graph's mutex.
#pragma once

#include <capfence/maps.h>

#include <vector>

#include "graph/restriction.h"
#include "store/store.h"

namespace capfence {

class Journal {
 public:
  struct Entry {
    Restriction restriction;
    Fence fence = 0;
    std::vector<Fact> facts;  // Of its audit record.
    std::optional<IdempotencyRecord> idempotency;
    uint64_t nanoseconds = 0;  // That it took, if this daemon made it.
    uint64_t end = 0;
  };

  // Takes over what an earlier daemon left.
  explicit Journal(cf_pending& ring);

  bool Append(Entry entry);  // False if there is no room.
  // Those that have not been taken yet, oldest first.
  const std::vector<Entry>& waiting() const { return waiting_; }
  std::vector<Entry> Take() { return std::exchange(waiting_, {}); }
  // Once the store has the entry that ends here, and all before it. It needs no mutex.
  void Release(uint64_t end);

 private:
  std::string Read(uint64_t start, size_t size) const;

  cf_pending* ring_;
  std::vector<Entry> waiting_;
};

// For a start, before the store is loaded. If the daemon died while restrictions were overtaking a
// commit, that gets the first number that they have left.
Result<> RenumberIfOvertaken(Store& store, cf_pending& ring);

}  // namespace capfence
