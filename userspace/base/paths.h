#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace capfence {

// The place that an absolute path names now, with every symlink followed. Unlike realpath, it takes
// names that do not exist yet as they are. It follows no link of /proc, which would lead to our own
// files rather than to the caller's. Fails with `bad_scope`.
Result<std::string> ResolvePath(const std::string& path);

// Whether `path` is `folder` or beneath it. Both are resolved.
bool IsWithin(std::string_view path, std::string_view folder);

}  // namespace capfence
