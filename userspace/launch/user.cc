#include "launch/user.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <cstdlib>

#include "base/paths.h"
#include "base/text.h"
#include "launch/inheritance.h"

namespace capfence::launch {
namespace {

constexpr gid_t kNoGroup = 65534;

// To setresuid the highest id means "no change", which would leave the command running as root.
std::optional<uint32_t> ParseId(std::string_view text) {
  const std::optional<uint64_t> id = ParseUnsigned(text);
  if (!id || *id >= UINT32_MAX) return std::nullopt;
  return static_cast<uint32_t>(*id);
}

Result<gid_t> FindGroup(const std::string& text) {
  if (const auto gid = ParseId(text)) return *gid;
  if (const group* entry = getgrnam(text.c_str())) return entry->gr_gid;
  return Fail(Code::kBadRequest, "there is no group {}", Quote(text));
}

std::vector<gid_t> GroupsOf(const User& user) {
  std::vector<gid_t> groups(1);
  int count = 1;
  while (getgrouplist(user.name.c_str(), user.gid, groups.data(), &count) < 0) {
    groups.resize(static_cast<size_t>(count));
  }
  groups.resize(static_cast<size_t>(count));
  return groups;
}

Result<User> FindAccount(const std::string& text, std::optional<gid_t> gid) {
  const std::optional<uid_t> uid = ParseId(text);
  const passwd* entry = uid ? getpwuid(*uid) : getpwnam(text.c_str());
  if (entry == nullptr) {
    if (!uid) return Fail(Code::kBadRequest, "there is no user {}", Quote(text));
    return User{.uid = *uid, .gid = gid.value_or(kNoGroup), .name = text, .home = "/"};
  }
  User user{.uid = entry->pw_uid,
            .gid = gid.value_or(entry->pw_gid),
            .name = entry->pw_name,
            .home = entry->pw_dir};
  user.groups = GroupsOf(user);
  return user;
}

}  // namespace

Result<User> FindUser(std::string_view requested) {
  const size_t colon = requested.find(':');
  std::optional<gid_t> gid;
  if (colon != std::string_view::npos) {
    CF_ASSIGN(gid, FindGroup(std::string(requested.substr(colon + 1))));
  }
  return FindAccount(std::string(requested.substr(0, colon)), gid);
}

Result<std::optional<User>> ChooseUser(std::string_view requested) {
  if (!requested.empty()) {
    CF_ASSIGN(User user, FindUser(requested));
    if (geteuid() == 0) return user;
    if (user.uid == geteuid()) return std::nullopt;
    return Fail(Code::kForbidden, "only root can run a command as another user");
  }
  const char* uid = std::getenv("SUDO_UID");
  const char* gid = std::getenv("SUDO_GID");
  if (uid == nullptr || geteuid() != 0) return std::nullopt;
  if (!ParseId(uid) || (gid != nullptr && !ParseId(gid))) {
    return Fail(Code::kBadRequest, "SUDO_UID or SUDO_GID is not an id; unset it, or give --user");
  }
  return FindUser(gid != nullptr ? fmt::format("{}:{}", uid, gid) : uid);
}

std::string HomeOf(const std::optional<User>& user) {
  if (user) return user->home;
  const char* home = std::getenv("HOME");
  if (home != nullptr && *home == '/') return home;
  const passwd* entry = getpwuid(geteuid());
  return entry != nullptr ? entry->pw_dir : "";
}

Result<> ActAs(const std::optional<User>& user, const std::function<Result<>()>& work) {
  if (!user || user->uid == geteuid()) return work();
  std::vector<gid_t> groups(std::max(getgroups(0, nullptr), 0));
  const gid_t gid = getegid();
  if (getgroups(static_cast<int>(groups.size()), groups.data()) < 0 ||
      setgroups(user->groups.size(), user->groups.data()) != 0 || setegid(user->gid) != 0 ||
      seteuid(user->uid) != 0)
    return FailErrno("act as user {}", user->name);
  Result<> outcome = work();
  if (seteuid(0) != 0 || setegid(gid) != 0 || setgroups(groups.size(), groups.data()) != 0)
    return FailErrno("become root again");
  return outcome;
}

Result<> BecomeUser(const User& user) {
  if (setgroups(user.groups.size(), user.groups.data()) != 0 ||
      setresgid(user.gid, user.gid, user.gid) != 0 ||
      setresuid(user.uid, user.uid, user.uid) != 0) {
    return FailErrno("become user {}", user.name);
  }
  return SetVariables({{"HOME", user.home}, {"USER", user.name}, {"LOGNAME", user.name}});
}

// The sandbox may already be running, and may have left a symlink in the way or removed a folder.
Result<> GiveScratch(const std::string& folder, const User& user) {
  constexpr int kFlags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
  CF_ASSIGN(const Fd top, OpenFolderExactly(folder));
  for (const char* name : {"home", "tmp"}) {
    const Fd inner(openat(top.get(), name, kFlags));
    if (!inner || fchown(inner.get(), user.uid, user.gid) != 0) {
      return FailErrno("give {}/{} to {}", folder, name, user.name);
    }
  }
  return {};
}

}  // namespace capfence::launch
