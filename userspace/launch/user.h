// The user that a launched command runs as.
#pragma once

#include <sys/types.h>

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

// Also sets HOME, USER and LOGNAME.
Result<> BecomeUser(const User& user);

// For a sandbox's scratch folder: makes its `home` and `tmp` the user's, and points HOME and TMPDIR
// at them.
Result<> GiveScratch(const std::string& folder, const User& user);
Result<> UseScratch(const std::string& folder);

}  // namespace capfence::launch
