// Calls that touch a file system which a request names, and which may hang.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string_view>

#include "base/error.h"

namespace capfence {

inline constexpr std::chrono::seconds kFileSystemTimeout(10);

// Runs `work` on another thread, and fails with `io_error` if it has not ended in time. It may then
// run forever, so it must own all that it uses. `action` is as for FailErrno.
Result<> RunWithDeadline(std::string_view action, std::chrono::seconds timeout,
                         std::function<void()> work);

// The same, for work that returns a Result.
template <typename Work>
auto WithDeadline(std::string_view action, Work work,
                  std::chrono::seconds timeout = kFileSystemTimeout) -> decltype(work()) {
  const auto result = std::make_shared<std::optional<decltype(work())>>();
  CF_TRY(RunWithDeadline(action, timeout,
                         [result, work = std::move(work)] { result->emplace(work()); }));
  return std::move(**result);
}

}  // namespace capfence
