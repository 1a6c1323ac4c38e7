// The open connections of one listener. When there are too many, or they hold too much, the one
// that has been quiet longest makes way: from the sandbox or the family that is to blame, if any.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "api/http.h"

namespace capfence {

class ConnectionTable {
 public:
  struct Entry {
    Peer peer;
    std::function<void()> evict;  // It must call Leave.
    size_t unsent_bytes = 0;
  };
  using Handle = std::list<Entry>::iterator;

  explicit ConnectionTable(size_t most) : most_(most) {}

  Handle Enter(Entry entry);
  void Leave(Handle handle);
  void NoteRequest(Handle handle);
  void NoteUnsent(Handle handle, size_t bytes);

 private:
  size_t most_;
  std::list<Entry> entries_;                        // The quietest first.
  std::map<uint64_t, std::list<Handle>> families_;  // The same, for agents.
};

}  // namespace capfence
