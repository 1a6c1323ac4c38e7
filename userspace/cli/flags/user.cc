#include "cli/flags/user.h"

#include <cstdlib>

namespace capfence::cli {

Result<std::optional<launch::User>> ChooseUser(std::string_view requested) {
  if (!requested.empty()) return launch::FindUser(requested);
  const char* uid = std::getenv("SUDO_UID");
  const char* gid = std::getenv("SUDO_GID");
  if (uid == nullptr) return std::nullopt;
  if (!launch::ParseId(uid) || (gid != nullptr && !launch::ParseId(gid))) {
    return Fail(Code::kBadRequest, "SUDO_UID or SUDO_GID is not an id; unset it, or give --user");
  }
  return launch::FindUser(gid != nullptr ? fmt::format("{}:{}", uid, gid) : uid);
}

}  // namespace capfence::cli
