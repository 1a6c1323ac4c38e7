// Writes to the store for what is in force whether or not it can be stored. On a full disk they
// wait here in order, and nothing but a restriction is committed until they are done.
#pragma once

#include <deque>

#include "controller/state.h"

namespace capfence {

class StoreQueue {
 public:
  explicit StoreQueue(State& state) : state_(state) {}

  void Push(std::function<Result<>(Store&)> write);  // It runs at once, unless others wait.
  Result<> Flush();
  // Writes again whichever of the store's files were removed, and its high-water mark if due.
  Result<> RestoreFiles();

 private:
  State& state_;
  std::deque<std::function<Result<>(Store&)>> waiting_;
};

}  // namespace capfence
