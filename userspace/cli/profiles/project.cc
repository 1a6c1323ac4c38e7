#include "cli/profiles/project.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "base/clock.h"
#include "base/encoding.h"
#include "base/fd.h"
#include "base/files.h"
#include "base/paths.h"
#include "base/text.h"
#include "cli/flags/grants.h"
#include "cli/flags/launch.h"
#include "cli/flags/paths.h"
#include "cli/flags/scopes.h"
#include "graph/crypto.h"
#include "policy/scope.h"

namespace capfence::cli {
namespace {

namespace fs = std::filesystem;

// `work` gets the path of the copy that is kept of a trusted file.
Result<> WithRecordOf(const fs::path& file, const std::function<Result<>(const fs::path&)>& work) {
  CF_ASSIGN(const std::optional<launch::User> user, launch::ChooseUser(""));
  const fs::path record =
      fs::path(DataFolderOf(user)) / "trusted" / EncodeBase64Url(BytesOf(Sha256(file.native())));
  return launch::ActAs(user, [&] { return work(record); });
}

Result<std::string> Anchored(const fs::path& folder, std::string_view written, bool is_granted) {
  CF_ASSIGN(const std::string expanded, ExpandTilde(written));
  if (written.starts_with('~') && !expanded.starts_with('/'))
    return Fail(Code::kBadScope, "{} is a file, and no home", Quote(written));
  const fs::path normal = (folder / expanded / ".").lexically_normal().parent_path();
  if (is_granted && IsWithin(normal.native(), folder.native()) &&
      ResolvePath(normal) != normal.native()) {
    return Fail(
        Code::kBadScope,
        "{} goes through a symlink, which could later point anywhere: name its target instead",
        Quote(written));
  }
  return normal.native();
}

// As `run` will read it, so that a mistake is found before the file is trusted.
Result<> CheckValue(const ProfileSetting& setting) {
  const auto& [key, value] = setting;
  const auto check = [](const auto& parsed) { return parsed.map([](const auto&) {}); };
  if (key == "connect") return check(ParseScope(Class::kNetConnect, value, Use::kAllow));
  if (key == "http") return check(ParseScope(Class::kNetHttp, value, Use::kAllow));
  if (key == "grant" && GrantedPathOf(setting).empty()) return check(ParseGrant(value));
  if (key == "publish") return check(ParsePublishedPort(value));
  if (key == "ttl") return check(ParseDuration(value));
  if (key == "memory") return check(ParseMemory(value));
  return key == "cpus" ? check(ParseCpus(value)) : Result<>();
}

Result<Project> ProjectOf(const fs::path& file, std::string_view text) {
  Project project;
  CF_ASSIGN(project.settings, ParseProjectFile(file, text));
  for (const ProfileSetting& setting : project.settings) {
    if (setting.key == "workdir" || setting.key == "profile") project.workdir = file.parent_path();
    const std::string_view path = GrantedPathOf(setting);
    if (!path.empty() && IsWithin(path, file.parent_path().native()))
      project.exact_paths.emplace_back(path);
  }
  return project;
}

}  // namespace

std::vector<fs::path> FindProjectFiles() {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::path at = fs::current_path(error); !at.empty();
       at = at.has_relative_path() ? at.parent_path() : "") {
    if (exists(symlink_status(at / kProjectFile, error))) files.push_back(at / kProjectFile);
  }
  return files;
}

// A repository can have a link there, to a key or to a device.
Result<std::string> ReadProjectFile(const fs::path& file) {
  std::string text;
  const auto read = [&](const fs::path&) -> Result<> {
    const Fd opened(open(file.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    struct stat status{};
    if (!opened && errno != ELOOP) return FailErrno("open {}", Printable(file.native()));
    if (!opened || fstat(opened.get(), &status) != 0 || !S_ISREG(status.st_mode))
      return Fail(Code::kBadRequest, "{} is not an ordinary file", Printable(file.native()));
    CF_ASSIGN(text, ReadAll(opened.get(), Printable(file.native()), kMostProfileBytes));
    return {};
  };
  CF_TRY(WithRecordOf(file, read));
  return text;
}

Result<std::optional<std::string>> TrustedTextOf(const fs::path& file) {
  std::optional<std::string> text;
  const auto read = [&](const fs::path& record) -> Result<> {
    if (std::error_code error; !exists(record, error)) return {};
    CF_ASSIGN(text, ReadFile(record, kMostProfileBytes));
    return {};
  };
  CF_TRY(WithRecordOf(file, read));
  return text;
}

Result<> SetTrustedText(const fs::path& file, const std::optional<std::string>& text) {
  return WithRecordOf(file, [&](const fs::path& record) -> Result<> {
    if (!text)
      return unlink(record.c_str()) == 0 ? Result<>() : FailErrno("remove {}", record.native());
    CF_TRY(MakeDirectories(record.parent_path(), 0700));
    return ReplaceFile(record, *text, 0600);
  });
}

std::string_view GrantedPathOf(const ProfileSetting& setting) {
  const auto& [key, value] = setting;
  if (key == "ro" || key == "rw" || key == "env_file" ||
      (key == "tool" && value.find('/') != std::string::npos))
    return value;
  const size_t equals = value.find('=');
  if (key != "grant" || equals == std::string::npos || value.substr(equals).starts_with("=@"))
    return "";
  const Result<Class> cls = ParseClass(value.substr(0, equals));
  return cls && TraitsOf(*cls).paths ? std::string_view(value).substr(equals + 1) : "";
}

Result<ProfileSettings> ParseProjectFile(const fs::path& file, std::string_view text) {
  CF_ASSIGN(ProfileSettings settings, ParseProfile(file.native(), text));
  for (ProfileSetting& setting : settings) {
    if (const Result<> valid = CheckValue(setting); !valid)
      return Fail(Code::kBadPolicy, "{}: in {}: {}", Printable(file.native()), setting.key,
                  valid.error().detail);
    const bool is_exception = setting.key == "except" && LooksLikePath(setting.value);
    const std::string_view written = is_exception ? setting.value : GrantedPathOf(setting);
    if (written.empty()) continue;
    const Result<std::string> path = Anchored(file.parent_path(), written, !is_exception);
    if (!path)
      return Fail(Code::kBadPolicy, "{}: {}", Printable(file.native()), path.error().detail);
    setting.value.replace(setting.value.size() - written.size(), written.size(), *path);
  }
  return settings;
}

// A sandbox can make a file of this name further down, so one that is not trusted hides none above.
Result<Project> TrustedProject() {
  for (const fs::path& file : FindProjectFiles()) {
    CF_ASSIGN(const std::optional<std::string> trusted, TrustedTextOf(file));
    if (!trusted) {
      PrintToStderr(fmt::format(
          "capfence: {} is not trusted, so it is not used. `capfence trust` shows it.\n",
          Printable(file.native())));
      continue;
    }
    CF_ASSIGN(const std::string text, ReadProjectFile(file));
    if (text == *trusted) return ProjectOf(file, text);
    return Fail(
        Code::kForbidden,
        "{} has changed since you trusted it: run `capfence trust` to see it, or give --no-project",
        Printable(file.native()));
  }
  return Project();
}

}  // namespace capfence::cli
