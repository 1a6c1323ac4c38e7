#include "runtime/settings.h"

#include <unistd.h>

#include <boost/algorithm/string/erase.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <filesystem>
#include <sstream>

#include "base/files.h"
#include "base/text.h"

namespace capfence::runtime {
namespace {

constexpr const char* kSettingsFile = "/etc/default/capfence";
constexpr const char* kRuntimeSetting = "CAPFENCE_OCI_RUNTIME";
constexpr const char* kRunDirSetting = "CAPFENCE_RUN_DIR";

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

// systemd reads that file too, and allows it these two things more.
Result<launch::Variables> ParseSettingsFile(std::string text) {
  if (text.starts_with(';')) text.front() = '#';
  boost::replace_all(text, "\n;", "\n#");
  for (const char* continuation : {"\\\n", "\\\r\n"}) boost::erase_all(text, continuation);
  CF_ASSIGN(launch::Variables variables, launch::ParseEnvFile(text, kSettingsFile));
  for (const auto& [name, value] : variables) {
    if (name.starts_with("CAPFENCE_") && name != kRuntimeSetting && name != kRunDirSetting) {
      return Fail(Code::kBadRequest, "{} sets {}, which is neither {} nor {}", kSettingsFile, name,
                  kRuntimeSetting, kRunDirSetting);
    }
  }
  return variables;
}

Result<Settings> ReadSettings() {
  launch::Variables in_file;
  if (access(kSettingsFile, F_OK) == 0) {
    CF_ASSIGN(const std::string text, ReadFile(kSettingsFile, size_t{1} << 20));
    CF_ASSIGN(in_file, ParseSettingsFile(text));
  }
  const auto setting = [&](const char* wanted) {
    std::string value = launch::Variable(wanted);
    for (auto at = in_file.rbegin(); at != in_file.rend() && value.empty(); ++at) {
      if (at->first == wanted) value = at->second;
    }
    return value;
  };
  const std::string named = setting(kRuntimeSetting);
  Settings settings{
      FindRuntime(named.empty() ? std::vector<std::string>{"crun", "runc"} : std::vector{named}),
      setting(kRunDirSetting)};
  if (settings.run_dir.empty()) settings.run_dir = kDefaultRunDir;
  if (settings.runtime.empty() && named.empty())
    return Fail(Code::kNotFound, "install crun or runc, or name one in CAPFENCE_OCI_RUNTIME");
  if (settings.runtime.empty() || IdOfFile(settings.runtime) == IdOfFile("/proc/self/exe"))
    return Fail(Code::kNotFound,
                "{}, of {} or the environment, is {}, and no such crun or runc is installed",
                kRuntimeSetting, kSettingsFile, Quote(named));
  return settings;
}

Result<std::string> OwnPath() {
  std::error_code error;
  std::string path = std::filesystem::read_symlink("/proc/self/exe", error);
  if (error) return MakeSystemFailure(error.value(), "find this program");
  return path;
}

}  // namespace capfence::runtime
