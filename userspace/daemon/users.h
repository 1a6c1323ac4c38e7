// Tells who an untagged task on agent.sock is, and whether they are in the users' group.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>

#include "api/http.h"
#include "base/clock.h"
#include "base/files.h"

namespace capfence {

// For one thread.
class Users {
 public:
  explicit Users(std::string group) : group_(std::move(group)) {}

  // Nothing for root, who has admin.sock. A member is one that the user database lists, so that it
  // takes no new login, or one whose process has the group, as systemd can give it.
  std::optional<UserPeer> Identify(int connection);

 private:
  struct Account {
    std::string name;
    std::optional<gid_t> users_group;
    bool is_listed = false;
  };
  static Result<Account> LookUp(uid_t uid, const std::string& group);
  Result<Account> Find(uid_t uid);

  std::string group_;
  FileId group_file_;  // usermod replaces /etc/group, and that counts at once.
  // Each look-up is kept for a second. A directory server can be slow, and anyone can connect.
  std::map<uid_t, std::pair<BootTime, Result<Account>>> recent_;
};

}  // namespace capfence
