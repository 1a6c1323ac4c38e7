#pragma once

#include <cstddef>

namespace capfence {

struct AuditOptions {
  size_t file_bytes = size_t{64} << 20;  // The log is rotated once it has this many.
  size_t files = 16;                     // Those that are kept, with the current one.
  bool journald = false;
  bool linux_audit = false;
};

}  // namespace capfence
