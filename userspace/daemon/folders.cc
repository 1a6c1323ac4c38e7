#include "daemon/folders.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <set>

#include "base/files.h"

namespace capfence {
namespace {

using Seen = std::set<std::pair<dev_t, ino_t>>;

// The lock is a file of root's: any user who could open it could hold it.
Result<Fd> Claim(const std::string& folder, const std::string& lock, Seen& seen) {
  Fd fd(
      open(lock.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | (lock == folder ? 0 : O_CREAT), 0600));
  struct stat status{};
  if (!fd || fstat(fd.get(), &status) != 0) return FailErrno("open {}", lock);
  if (!seen.emplace(status.st_dev, status.st_ino).second) return fd;
  if (flock(fd.get(), LOCK_EX | LOCK_NB) == 0) return fd;
  if (errno != EWOULDBLOCK) return FailErrno("lock {}", lock);
  return Fail(Code::kSystem, "another capfenced is using {}: stop it, or choose other folders",
              folder);
}

}  // namespace

// A BPF file system holds no ordinary files, so the folder is its own lock.
Result<Fd> ClaimPinFolder(const std::string& path) {
  Seen seen;
  CF_TRY(MakeDirectories(path, 0700));
  return Claim(path, path, seen);
}

Result<std::vector<Fd>> ClaimFolders(const DaemonOptions& options) {
  std::vector<Fd> locks;
  Seen seen;
  for (const auto& [folder, mode] :
       {std::pair(options.state_dir, 0700), {options.run_dir, 0755}, {options.log_dir, 0750}}) {
    CF_TRY(MakeDirectories(folder, mode));
    CF_ASSIGN(locks.emplace_back(), Claim(folder, folder + "/.lock", seen));
  }
  CF_ASSIGN(locks.emplace_back(), ClaimPinFolder(options.pin_dir));
  return locks;
}

Result<Fd> BindSocket(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path)) {
    return Fail(Code::kBadRequest, "{} is too long for a socket: choose a shorter --run-dir", path);
  }
  path.copy(address.sun_path, path.size());
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  unlink(path.c_str());
  if (!listener || fchmod(listener.get(), 0600) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
    return FailErrno("bind {}", path);
  }
  return listener;
}

}  // namespace capfence
