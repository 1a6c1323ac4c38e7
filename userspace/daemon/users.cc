#include "daemon/users.h"

#include <grp.h>
#include <pwd.h>
#include <sys/socket.h>

#include <algorithm>
#include <vector>

#include "base/deadline.h"
#include "base/sockets.h"
#include "base/text.h"

namespace capfence {
namespace {

std::vector<gid_t> GroupsOfPeer(int connection, gid_t primary) {
  socklen_t bytes = 0;
  getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, nullptr, &bytes);
  std::vector<gid_t> groups(bytes / sizeof(gid_t));
  if (getsockopt(connection, SOL_SOCKET, SO_PEERGROUPS, groups.data(), &bytes) != 0) groups.clear();
  groups.push_back(primary);
  return groups;
}

std::vector<gid_t> GroupsOfAccount(const passwd& account) {
  std::vector<gid_t> groups(1);
  int count = 1;
  while (getgrouplist(account.pw_name, account.pw_gid, groups.data(), &count) < 0)
    groups.resize(count);
  groups.resize(count);
  return groups;
}

}  // namespace

// A look-up that fails must not pass for an account that is absent, which has the default group.
Result<Users::Account> Users::LookUp(uid_t uid, const std::string& group_name) {
  constexpr size_t kMostEntryBytes = size_t{1} << 20;
  std::vector<char> strings(kMostEntryBytes);
  Account account;
  group group_entry{};
  group* found_group = nullptr;
  if (const int error = getgrnam_r(group_name.c_str(), &group_entry, strings.data(), strings.size(),
                                   &found_group))
    return MakeSystemFailure(error, "look up the group " + group_name);
  if (found_group != nullptr) account.users_group = found_group->gr_gid;
  passwd entry{};
  passwd* found = nullptr;
  if (const int error = getpwuid_r(uid, &entry, strings.data(), strings.size(), &found))
    return MakeSystemFailure(error, fmt::format("look up user {}", uid));
  if (found == nullptr) return account;
  account.name = found->pw_name;
  account.is_listed =
      account.users_group && std::ranges::count(GroupsOfAccount(*found), *account.users_group) > 0;
  return account;
}

Result<Users::Account> Users::Find(uid_t uid) {
  if (const FileId file = IdOfFile("/etc/group"); std::exchange(group_file_, file) != file)
    recent_.clear();
  std::erase_if(recent_, [now = BootNow()](const auto& entry) { return entry.second.first < now; });
  if (const auto known = recent_.find(uid); known != recent_.end()) return known->second.second;
  Result<Account> account = WithDeadline(fmt::format("look up user {}", uid),
                                         [uid, group = group_] { return LookUp(uid, group); });
  recent_.try_emplace(uid, BootNow() + kSecond, account);
  return account;
}

std::optional<UserPeer> Users::Identify(int connection) {
  ucred peer{};
  socklen_t size = sizeof(peer);
  if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0 || peer.uid == 0)
    return std::nullopt;
  const Result<Account> account = Find(peer.uid);
  if (!account) return UserPeer{.refusal = account.error()};
  // Our end of a connection is made in the caller's network namespace.
  UserPeer user{.account = account->name,
                .in_host_network = NetworkOf(connection) == CurrentNetwork()};
  if (account->is_listed ||
      (account->users_group &&
       std::ranges::count(GroupsOfPeer(connection, peer.gid), *account->users_group) > 0))
    return user;
  const std::string name = account->name.empty() ? "USER" : ShellWord(account->name);
  const std::string make_group =
      account->users_group ? "" : fmt::format("sudo groupadd --system {} && ", group_);
  user.refusal =
      Error{Code::kForbidden, fmt::format("capfence is for root and the group {0}. Use sudo, or "
                                          "join it: {1}sudo usermod -aG {0} {2}",
                                          group_, make_group, name)};
  return user;
}

}  // namespace capfence
