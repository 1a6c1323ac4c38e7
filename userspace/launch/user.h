// The user that a launched command runs as.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace capfence::launch {

struct User {
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string name;
  std::string home;
};

// `requested` is USER[:GROUP], by name or number. If it is empty, the user is the caller of sudo,
// if there is one. Every look-up happens here, before the launch, since a sandbox may not be able
// to read the user database.
Result<std::optional<User>> ChooseUser(std::string_view requested);

Result<User> FindUser(std::string_view requested);

// The home of the user, or without one ours. Empty if that is not known.
std::string HomeOf(const std::optional<User>& user);

// Runs `work` with the user's rights, so that under sudo what it makes in their home is theirs.
Result<> ActAs(const std::optional<User>& user, const std::function<Result<>()>& work);

// Also sets HOME, USER and LOGNAME.
Result<> BecomeUser(const User& user);

// Makes the `home` and the `tmp` of a sandbox's scratch folder the user's.
Result<> GiveScratch(const std::string& folder, const User& user);

}  // namespace capfence::launch
