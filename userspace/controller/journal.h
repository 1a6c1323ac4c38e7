// The restrictions that the kernel has and the state store lacks. They are kept in the map
// cf_pending, which needs no file system and outlives the daemon. Use it under the graph's mutex.
#pragma once

#include <capfence/maps.h>

#include <vector>

#include "graph/restriction.h"

namespace capfence {

class Journal {
 public:
  struct Entry {
    Restriction restriction;
    Change change;             // Its fence, event, facts and receipt.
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

}  // namespace capfence
