#include "launch/home.h"

#include <fcntl.h>
#include <pwd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <set>
#include <sstream>

#include "base/fd.h"
#include "base/files.h"
#include "base/inside.h"
#include "base/paths.h"
#include "launch/inheritance.h"

namespace capfence::launch {
namespace {

namespace fs = std::filesystem;

constexpr const char* kIdentityFile = "/.capfence-gitconfig";  // In TMPDIR.

// What is linked when the whole of the real home is granted.
constexpr std::array kToolFolders = {".asdf",
                                     ".bun/bin",
                                     ".cargo/bin",
                                     ".config/mise",
                                     ".local/bin",
                                     ".local/lib",
                                     ".local/share/fnm",
                                     ".local/share/mise",
                                     ".local/share/uv/python",
                                     ".nvm",
                                     ".pyenv",
                                     ".rbenv",
                                     ".rustup",
                                     ".sdkman/candidates",
                                     ".tool-versions",
                                     ".volta"};

void AddLinks(const std::string& real_home, const std::vector<std::string>& granted, Home& home) {
  const auto is_granted = [&](const std::string& path) {
    return std::ranges::any_of(granted,
                               [&](const std::string& tree) { return IsWithin(path, tree); });
  };
  std::error_code error;
  for (const std::string& path : granted) {
    if (path != real_home && IsWithin(path, real_home) && !IsWithin(path, home.path) &&
        !IsWithin(home.path, path) && fs::exists(path, error))
      home.links.emplace(path.substr(real_home.size() + 1), path);
  }
  // These may be links themselves, and a grant is of a link's target.
  std::vector<std::string> names(kToolFolders.begin(), kToolFolders.end());
  if (!IsInSandbox() && !is_granted(real_home)) {
    for (fs::directory_iterator at(real_home, error), end; at != end; at.increment(error)) {
      if (std::error_code ignored; at->is_symlink(ignored)) names.push_back(at->path().filename());
    }
  }
  for (const std::string& name : names) {
    const fs::path target = fs::canonical(fs::path(real_home) / name, error);
    if (!error && is_granted(target)) home.links.emplace(name, target);
  }
}

// Only git knows which of the conditional parts of its configuration apply here. It is the system's
// git, since a sandbox may be able to write a folder of PATH.
std::string AskGit(const std::string& real_home, const std::optional<User>& user) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return "";
  const Fd reader(ends[0]);
  Fd writer(ends[1]);
  const pid_t child = fork();
  if (child == 0) {
    const std::string home = "HOME=" + real_home;
    const std::array<const char*, 2> environment = {home.c_str(), nullptr};
    alarm(10);  // An include may be a FIFO.
    if ((!user || BecomeUser(*user)) && dup2(writer.get(), STDOUT_FILENO) >= 0 &&
        close(STDERR_FILENO) == 0) {
      execle("/usr/bin/git", "git", "config", "--global", "--includes", "--null", "--get-regexp",
             "^user[.](name|email)$", nullptr, environment.data());
    }
    _exit(1);
  }
  writer.Reset();
  std::string answer = ReadAll(reader.get(), "git's answer", size_t{64} << 10).value_or("");
  if (child > 0) waitpid(child, nullptr, 0);
  return answer;
}

std::string GitIdentity(const std::string& real_home, const std::optional<User>& user) {
  // A sub-agent's parent has it in a file of ours.
  if (IsInSandbox()) {
    const char* temporary = std::getenv("TMPDIR");
    return temporary != nullptr
               ? ReadFile(std::string(temporary) + kIdentityFile, size_t{64} << 10).value_or("")
               : "";
  }
  std::error_code error;
  if (!fs::exists(real_home + "/.gitconfig", error) &&
      !fs::exists(real_home + "/.config/git/config", error))
    return "";
  std::istringstream entries(AskGit(real_home, user));
  std::string text;
  for (std::string key, value; std::getline(entries, key) && std::getline(entries, value, '\0');) {
    text += fmt::format("\t{} = \"", key.substr(key.find('.') + 1));
    for (const char c : value)
      text += c == '\n' ? "\\n" : c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
    text += "\"\n";
  }
  return text.empty() ? "" : "[include]\n\tpath = /etc/gitconfig\n[user]\n" + text;
}

// Whatever the home has already stays, and nothing is made beyond one of its links.
void MakeLink(const fs::path& home, const fs::path& name, const std::string& target) {
  std::error_code error;
  fs::path at = home;
  for (const fs::path& part : name.parent_path()) {
    at /= part;
    if (is_symlink(at, error)) return;
    create_directory(at, error);
  }
  if (!exists(symlink_status(home / name, error))) fs::create_symlink(target, home / name, error);
}

// A link to what is no longer granted makes tools fail, but sandboxes share a home. So each leaves
// a list there: its TMPDIR, which ends with it, and then the links that it needs.
void DropUnusedLinks(const Home& home) {
  const fs::path lists = fs::path(home.path) / ".capfence-links";
  std::set<std::string> earlier, needed;
  std::error_code error, ignored;
  for (fs::directory_iterator at(lists, error), end; at != end; at.increment(error)) {
    std::istringstream list(
        at->is_regular_file(ignored) ? ReadFile(at->path(), size_t{1} << 20).value_or("") : "");
    std::string temporary;
    std::getline(list, temporary, '\0');
    const bool has_ended = !fs::exists(temporary, ignored);
    for (std::string name; std::getline(list, name, '\0');)
      (has_ended ? earlier : needed).insert(name);
    if (has_ended) fs::remove(*at, ignored);
  }
  for (const std::string& name : earlier) {
    const fs::path link = fs::path(home.path) / name;
    if (!needed.contains(name) && !home.links.contains(name) && is_symlink(link, ignored))
      fs::remove(link, ignored);
  }
  if (home.links.empty()) return;
  std::string own = home.temporary + '\0';
  for (const auto& [name, target] : home.links) own += name + '\0';
  create_directory(lists, ignored);
  std::ignore = ReplaceFile(lists / fs::path(home.temporary).parent_path().filename(), own, 0600);
}

}  // namespace

Home PlanHome(const std::string& scratch, const std::string& lasting,
              const std::vector<std::string>& granted, const std::optional<User>& user) {
  Home home{lasting.empty() ? scratch + "/home" : lasting, scratch + "/tmp", !lasting.empty()};
  // A sub-agent's HOME is its parent's own.
  const passwd* account = IsInSandbox() ? getpwuid(geteuid()) : nullptr;
  const std::string real_home =
      ResolvePath(account != nullptr ? account->pw_dir : HomeOf(user)).value_or("/");
  if (real_home != "/") AddLinks(real_home, granted, home);
  home.git_identity = GitIdentity(real_home, user);
  return home;
}

Result<> UseHome(const Home& home) {
  if (home.lasts) DropUnusedLinks(home);
  for (const auto& [name, target] : home.links) MakeLink(home.path, name, target);
  // tmux ignores TMPDIR, and Java ignores both.
  Variables variables = {{"HOME", home.path},
                         {"TMPDIR", home.temporary},
                         {"TMUX_TMPDIR", home.temporary},
                         WithJavaOption(fmt::format(
                             R"(-Duser.home="{}" -Djava.io.tmpdir="{}" -XX:+PerfDisableSharedMem)",
                             home.path, home.temporary))};
  // As the system's configuration it yields to the home's and the repository's. Commands that share
  // a home may have different identities, so it is not kept there.
  const std::string identity = home.temporary + kIdentityFile;
  if (!home.git_identity.empty() && ReplaceFile(identity, home.git_identity, 0600))
    variables.emplace_back("GIT_CONFIG_SYSTEM", identity);
  return SetVariables(variables);
}

}  // namespace capfence::launch
