#include "api/connection_table.h"

#include <algorithm>

namespace capfence {
namespace {

constexpr size_t kMostInFamily = 256;
constexpr ptrdiff_t kManyInSandbox = 32;
constexpr size_t kMostUnsentInFamily = size_t{16} << 20;

// A copy, since leaving destroys the original.
void Evict(const ConnectionTable::Entry& entry) {
  const std::function<void()> evict = entry.evict;
  evict();
}

}  // namespace

ConnectionTable::Handle ConnectionTable::Enter(Entry entry) {
  const Peer peer = entry.peer;
  if (peer.is_agent && families_[peer.Family()].size() >= kMostInFamily) {
    const std::list<Handle>& family = families_[peer.Family()];
    const auto is_sibling = [&](Handle other) { return other->peer.sandbox == peer.sandbox; };
    Evict(std::ranges::count_if(family, is_sibling) >= kManyInSandbox
              ? **std::ranges::find_if(family, is_sibling)
              : *family.front());
  }
  if (entries_.size() >= most_) Evict(entries_.front());
  const auto handle = entries_.insert(entries_.end(), std::move(entry));
  if (peer.is_agent) families_[peer.Family()].push_back(handle);
  return handle;
}

void ConnectionTable::Leave(Handle handle) {
  if (handle->peer.is_agent) {
    const auto family = families_.find(handle->peer.Family());
    family->second.remove(handle);
    if (family->second.empty()) families_.erase(family);
  }
  entries_.erase(handle);
}

void ConnectionTable::NoteRequest(Handle handle) {
  entries_.splice(entries_.end(), entries_, handle);
  if (!handle->peer.is_agent) return;
  std::list<Handle>& family = families_.at(handle->peer.Family());
  family.splice(family.end(), family, std::ranges::find(family, handle));
}

void ConnectionTable::NoteUnsent(Handle handle, size_t bytes) {
  handle->unsent_bytes = bytes;
  if (!handle->peer.is_agent || bytes == 0) return;
  const std::list<Handle>& family = families_.at(handle->peer.Family());
  const std::vector<Handle> newest_first(family.rbegin(), family.rend());
  for (const Handle other : newest_first) {
    if (other == handle || other->unsent_bytes == 0) continue;
    bytes += other->unsent_bytes;
    if (bytes > kMostUnsentInFamily) Evict(*other);
  }
}

}  // namespace capfence
