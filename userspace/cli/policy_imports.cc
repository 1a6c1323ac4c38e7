#include "cli/policy_imports.h"

#include <sys/utsname.h>

#include "base/files.h"
#include "cli/output/report.h"
#include "policy/imports.h"

namespace capfence::cli {

Result<std::string> WithImports(std::string_view text, const std::string& path,
                                const std::string& name) {
  constexpr size_t kMostProfileBytes = size_t{1} << 20;
  utsname system{};
  if (uname(&system) != 0) return FailErrno("read the kernel's version");
  CF_ASSIGN(const KernelVersion kernel, ParseKernelVersion(system.release));
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  const auto read = [&](const std::string& profile) {
    return ReadFile(profile.starts_with('/') ? profile : folder + profile, kMostProfileBytes);
  };
  CF_ASSIGN(WholePolicy whole, ResolveImports(text, {name, kernel, read}));
  for (const std::string& note : whole.notes) {
    PrintToStderr(fmt::format("capfence: seccomp profile: {}\n", note));
  }
  return std::move(whole.text);
}

}  // namespace capfence::cli
