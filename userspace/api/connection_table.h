// The open connections of one listener. When there are too many, or they hold too much, the one
// that has been quiet longest makes way: from the sandbox or the family that is to blame, if any.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "api/http.h"

namespace capfence {

class Roster {
 public:
  struct Seat {
    Peer peer;
    std::function<void()> evict;  // It must call Leave.
    size_t unsent_bytes = 0;
  };
  using Ticket = std::list<Seat>::iterator;

  explicit Roster(size_t most) : most_(most) {}

  Ticket Enter(Seat seat);
  void Leave(Ticket ticket);
  void NoteRequest(Ticket ticket);
  void NoteUnsent(Ticket ticket, size_t bytes);

 private:
  size_t most_;
  std::list<Seat> seats_;                           // The quietest first.
  std::map<uint64_t, std::list<Ticket>> families_;  // The same, for agents.
};

}  // namespace capfence
