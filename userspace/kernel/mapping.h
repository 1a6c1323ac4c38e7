// A BPF array in our memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "base/error.h"

namespace capfence {

struct Unmapper {
  size_t bytes = 0;
  void operator()(std::byte* memory) const;
};
using Mapping = std::unique_ptr<std::byte, Unmapper>;

Result<Mapping> MapMemory(int map_fd, size_t bytes, size_t offset, bool writable);
Result<uint32_t> MaxEntries(int map_fd);

}  // namespace capfence
