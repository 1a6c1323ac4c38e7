// Whole-file reads and writes.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

namespace capfence {

// Reads to the end. More than `max_bytes` is a `limit` error that speaks of `name`.
Result<std::string> ReadAll(int fd, std::string_view name, size_t max_bytes = SIZE_MAX);
Result<std::string> ReadFile(const std::string& path, size_t max_bytes = SIZE_MAX);

Result<> WriteAll(int fd, std::string_view name, std::string_view bytes);

// Like `mkdir -p`. Only the last directory gets `mode`, and only if it is new.
Result<> MakeDirectories(const std::string& path, mode_t mode);

}  // namespace capfence
