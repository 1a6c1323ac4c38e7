#include "tests/guest/harness/account.h"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include <filesystem>

namespace capfence::test {

namespace fs = std::filesystem;

// The build may be in a folder that only root can enter, so the CLI is copied.
Account::Account(const Daemon& daemon, std::string name, Group group)
    : daemon_(daemon), name_(std::move(name)), home_("/home/" + name_) {
  static const bool kIsInstalled = fs::copy_file(ProgramPath("capfence"), "/usr/local/bin/capfence",
                                                 fs::copy_options::overwrite_existing);
  std::ignore = kIsInstalled;
  if (getgrnam("capfence") == nullptr) OutputOf({"groupadd", "--system", "capfence"});
  if (getpwnam(name_.c_str()) == nullptr) {
    const std::string id = std::to_string(20'000 + std::hash<std::string>()(name_) % 10'000);
    OutputOf({"groupadd", "--gid", id, name_});
    OutputOf({"useradd", "--no-log-init", "--uid", id, "--gid", id, "--shell", "/bin/bash",
              "--groups", group == Group::kMember ? "capfence" : name_, name_});
  }
  uid_ = OwnerOf("@" + name_);
  fs::remove_all(home_);
  fs::create_directories(home_);
  Checked(chown(home_.c_str(), uid_, uid_), "give away " + home_);
  fs::permissions(home_, fs::perms::owner_all);
}

Strings Account::Command(const std::string& script) const {
  return {"setpriv",
          "--reuid",
          name_,
          "--regid",
          name_,
          "--init-groups",
          "env",
          "-i",
          "-C",
          home_,
          "HOME=" + home_,
          "USER=" + name_,
          "PATH=/usr/local/bin:/usr/bin:/bin",
          "CAPFENCE_RUN_DIR=" + daemon_.directory() + "/run",
          "bash",
          "-c",
          script};
}

uid_t OwnerOf(std::string_view sandbox) {
  const size_t at = sandbox.find('@');
  if (at == std::string_view::npos) return 0;
  const std::string name(sandbox.substr(at + 1, sandbox.find('/') - at - 1));
  const passwd* entry = getpwnam(name.c_str());
  if (entry == nullptr) throw std::runtime_error("there is no account " + name);
  return entry->pw_uid;
}

}  // namespace capfence::test
