// An epoch is read from its text alone, so what a policy takes from another file is written into
// it.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "policy/seccomp_profile.h"

namespace capfence {

struct ImportOptions {
  std::string file_name = "policy";  // For messages.
  KernelVersion kernel{};
  std::function<Result<std::string>(const std::string& path)> read;
};

struct WholePolicy {
  std::string text;
  std::vector<std::string> notes;  // Where the result differs from what was imported.
};

// Replaces the name of a seccomp profile in `syscalls.from` with its calls, on the same line, and
// adds the notes as comments at the end. Any other text comes back as it is, even if it is no
// policy.
Result<WholePolicy> ResolveImports(std::string_view text, const ImportOptions& options);

}  // namespace capfence
