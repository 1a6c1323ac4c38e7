// Whole-file reads and writes.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace capfence {

// Reads to the end. More than `max_bytes` is a `limit` error that speaks of `name`.
Result<std::string> ReadAll(int fd, std::string_view name, size_t max_bytes = SIZE_MAX);
Result<std::string> ReadFile(const std::string& path, size_t max_bytes = SIZE_MAX);
// 32 to 4,096 bytes that only our own user can read. Errors call the file `name`.
Result<std::string> ReadKeyFile(const std::string& path, std::string_view name);

Result<> WriteAll(int fd, std::string_view name, std::string_view bytes);

// Whoever opens `path` finds the old bytes or all of the new, even after a power loss.
Result<> ReplaceFile(const std::string& path, std::string_view bytes, mode_t mode);

// Tells a file from one that later has its name. All zero if there is none.
using FileId = std::pair<dev_t, ino_t>;
FileId IdOfFile(const std::string& path);

// Like `mkdir -p`. Only the last directory gets `mode`, and only if it is new.
Result<> MakeDirectories(const std::string& path, mode_t mode);

}  // namespace capfence
