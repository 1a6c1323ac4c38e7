#pragma once

#include <algorithm>
#include <vector>

#include "kernel/maps.h"

namespace capfence {

// Hands out the indexes of one table, low ones first, so that a dump shows them at the top.
class SlotPool {
 public:
  // Slot 0 means "none", and is never handed out.
  explicit SlotPool(size_t size, Slot first = 1) : size_(size), untouched_(first) {}

  size_t size() const { return size_; }
  size_t available() const { return size_ - untouched_ + returned_.size(); }

  // No slot at or past this will have been handed out after `count` more.
  size_t EndAfter(size_t count) const {
    return untouched_ + count - std::min(count, returned_.size());
  }

  // The caller has checked available().
  Slot Take() {
    if (returned_.empty()) return untouched_++;
    const Slot slot = returned_.back();
    returned_.pop_back();
    return slot;
  }

  void Return(Slot slot) { returned_.push_back(slot); }

  // For a new pool: takes the slots that an earlier daemon left in use.
  void Adopt(const std::vector<bool>& in_use) {
    Slot end = untouched_;
    for (Slot slot = untouched_; slot < in_use.size(); ++slot) end = in_use[slot] ? slot + 1 : end;
    for (Slot slot = end; slot-- > untouched_;) {
      if (!in_use[slot]) Return(slot);
    }
    untouched_ = end;
  }

 private:
  size_t size_;
  Slot untouched_;
  std::vector<Slot> returned_;
};

}  // namespace capfence
