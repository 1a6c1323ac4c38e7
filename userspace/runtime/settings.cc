#include "runtime/settings.h"

#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "base/files.h"
#include "base/text.h"
#include "launch/env_file.h"

namespace capfence::runtime {
namespace {

constexpr const char* kSettingsFile = "/etc/default/capfence";

// Some engines run a runtime with no PATH.
std::string FindRuntime(const std::vector<std::string>& names) {
  std::istringstream path(launch::Variable("PATH") +
                          ":/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin");
  for (std::string folder; std::getline(path, folder, ':');) {
    for (const std::string& name : names) {
      const std::filesystem::path file = std::filesystem::path(folder) / name;
      if (file.is_absolute() && access(file.c_str(), X_OK) == 0) return file;
    }
  }
  return "";
}

}  // namespace

Result<Settings> ReadSettings() {
  launch::Variables in_file;
  if (access(kSettingsFile, F_OK) == 0) {
    CF_ASSIGN(const std::string text, ReadFile(kSettingsFile, size_t{1} << 20));
    CF_ASSIGN(in_file, launch::ParseEnvFile(text, kSettingsFile));
  }
  const auto setting = [&](const char* wanted) {
    std::string value = launch::Variable(wanted);
    for (auto at = in_file.rbegin(); at != in_file.rend() && value.empty(); ++at) {
      if (at->first == wanted) value = at->second;
    }
    return value;
  };
  const std::string named = setting("CAPFENCE_OCI_RUNTIME");
  Settings settings{
      FindRuntime(named.empty() ? std::vector<std::string>{"crun", "runc"} : std::vector{named}),
      setting("CAPFENCE_RUN_DIR")};
  if (settings.run_dir.empty()) settings.run_dir = kDefaultRunDir;
  if (settings.runtime.empty() && named.empty())
    return Fail(Code::kNotFound, "install crun or runc, or name one in CAPFENCE_OCI_RUNTIME");
  if (settings.runtime.empty() || IdOfFile(settings.runtime) == IdOfFile("/proc/self/exe"))
    return Fail(Code::kNotFound,
                "CAPFENCE_OCI_RUNTIME is {}, and no such crun or runc is installed", Quote(named));
  return settings;
}

Result<std::string> OwnPath() {
  std::error_code error;
  std::string path = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return MakeSystemFailure(error.value(), "find this program");
  return path;
}

}  // namespace capfence::runtime
