#include "api/connection_table.h"

#include <algorithm>

namespace capfence {
namespace {

constexpr size_t kMostInFamily = 256;
constexpr ptrdiff_t kManyInSandbox = 32;
constexpr size_t kMostUnsentInFamily = size_t{16} << 20;

// A copy, since leaving destroys the original.
void Evict(const Roster::Seat& seat) {
  const std::function<void()> evict = seat.evict;
  evict();
}

}  // namespace

Roster::Ticket Roster::Enter(Seat seat) {
  const Peer peer = seat.peer;
  if (peer.is_agent && families_[peer.family].size() >= kMostInFamily) {
    const std::list<Ticket>& family = families_[peer.family];
    const auto is_sibling = [&](Ticket other) { return other->peer.sandbox == peer.sandbox; };
    Evict(std::ranges::count_if(family, is_sibling) >= kManyInSandbox
              ? **std::ranges::find_if(family, is_sibling)
              : *family.front());
  }
  if (seats_.size() >= most_) Evict(seats_.front());
  const auto ticket = seats_.insert(seats_.end(), std::move(seat));
  if (peer.is_agent) families_[peer.family].push_back(ticket);
  return ticket;
}

void Roster::Leave(Ticket ticket) {
  if (ticket->peer.is_agent) {
    const auto family = families_.find(ticket->peer.family);
    family->second.remove(ticket);
    if (family->second.empty()) families_.erase(family);
  }
  seats_.erase(ticket);
}

void Roster::NoteRequest(Ticket ticket) {
  seats_.splice(seats_.end(), seats_, ticket);
  if (!ticket->peer.is_agent) return;
  std::list<Ticket>& family = families_.at(ticket->peer.family);
  family.splice(family.end(), family, std::ranges::find(family, ticket));
}

void Roster::NoteUnsent(Ticket ticket, size_t bytes) {
  ticket->unsent_bytes = bytes;
  if (!ticket->peer.is_agent || bytes == 0) return;
  const std::list<Ticket>& family = families_.at(ticket->peer.family);
  const std::vector<Ticket> newest_first(family.rbegin(), family.rend());
  for (const Ticket other : newest_first) {
    if (other == ticket || other->unsent_bytes == 0) continue;
    bytes += other->unsent_bytes;
    if (bytes > kMostUnsentInFamily) Evict(*other);
  }
}

}  // namespace capfence
