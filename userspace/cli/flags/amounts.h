// The values of --memory and --cpus.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace capfence::cli {

Result<uint64_t> ParseMemory(std::string_view text);  // In bytes, from such as 512M or 1.5GiB.
Result<uint64_t> ParseCpus(std::string_view text);    // In thousandths.

}  // namespace capfence::cli
