#include "controller/store_queue.h"

#include <spdlog/spdlog.h>

namespace capfence {

void StoreQueue::Push(std::function<Result<>(Store&)> write) {
  waiting_.push_back(std::move(write));
  if (waiting_.size() > 1) return;
  if (const Result<> stored = Flush(); !stored) {
    spdlog::error("{}; what was taken away stays so, and nothing else changes until it is stored",
                  stored.error().detail);
  }
}

Result<> StoreQueue::Flush() {
  for (; !waiting_.empty(); waiting_.pop_front()) CF_TRY(waiting_.front()(state_.store));
  return {};
}

Result<> StoreQueue::RestoreFiles() {
  CF_TRY(state_.remake_folders());
  if (state_.store.IsDetached()) {
    CF_TRY(state_.store.KeepFiles());
    spdlog::warn("files of the state store were removed or replaced; they are written again");
  }
  return state_.store.KeepFiles();
}

}  // namespace capfence
