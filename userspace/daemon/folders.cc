#include "daemon/folders.h"

#include <fcntl.h>
#include <netdb.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"

namespace capfence {
namespace {

// The lock is a file of root's: any user who could open it could hold it.
Result<Fd> Lock(const std::string& folder, const std::string& lock) {
  Fd fd(
      open(lock.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | (lock == folder ? 0 : O_CREAT), 0600));
  if (!fd) return FailErrno("open {}", lock);
  if (flock(fd.get(), LOCK_EX | LOCK_NB) == 0) return fd;
  if (errno != EWOULDBLOCK) return FailErrno("lock {}", lock);
  return Fail(Code::kSystem, "another capfenced is using {}: stop it, or choose other folders",
              folder);
}

}  // namespace

// A BPF file system holds no ordinary files, so the folder is its own lock.
Result<Fd> ClaimPinFolder(const std::string& path) {
  CF_TRY(MakeDirectories(path, 0700));
  return Lock(path, path);
}

Result<Folders> Folders::Claim(const DaemonOptions& options) {
  Folders folders;
  for (const auto& [path, mode] : {std::pair<std::string, mode_t>(options.state_dir, 0700),
                                   {options.run_dir, 0755},
                                   {options.log_dir, 0750}}) {
    folders.folders_.push_back({path, mode, path + "/.lock"});
  }
  // A sandbox could open, and so hold, a lock inside this one.
  folders.folders_.push_back({options.run_dir + "/trust", 0711, options.run_dir + "/trust"});
  folders.folders_.push_back({options.pin_dir, 0700, options.pin_dir});
  CF_TRY(folders.Remake());
  return folders;
}

// Several options may name the same folder, which is then locked only once.
Result<bool> Folders::Remake() {
  bool any = false;
  for (Folder& folder : folders_) {
    if (folder.id != FileId() && folder.id == IdOfFile(folder.lock_path)) continue;
    any = true;
    CF_TRY(MakeDirectories(folder.path, folder.mode));
    const FileId id = IdOfFile(folder.lock_path);
    if (id == FileId() || std::ranges::count(folders_, id, &Folder::id) == 0) {
      CF_ASSIGN(folder.lock, Lock(folder.path, folder.lock_path));
    }
    folder.id = IdOfFile(folder.lock_path);
  }
  return any;
}

Result<Fd> BindSocket(const std::string& path, mode_t mode) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path)) {
    return Fail(Code::kBadRequest, "{} is too long for a socket: choose a shorter --run-dir", path);
  }
  path.copy(address.sun_path, path.size());
  Fd listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  unlink(path.c_str());
  if (!listener || fchmod(listener.get(), 0600) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0 ||
      chmod(path.c_str(), mode) != 0) {
    return FailErrno("bind {}", path);
  }
  return listener;
}

Result<Fd> ListenOnTcp(const std::string& address) {
  const size_t colon = address.rfind(':');
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  const std::string port = colon == std::string::npos ? "" : address.substr(colon + 1);
  const uint64_t number = ParseUnsigned(port).value_or(0);
  const addrinfo hints{.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (number == 0 || number > UINT16_MAX ||
      getaddrinfo(host.c_str(), port.c_str(), &hints, &found) != 0) {
    return Fail(Code::kBadRequest, "{} is not an address and a port, as 127.0.0.1:9477 is",
                Quote(address));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(found, freeaddrinfo);
  Fd listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!listener || setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) != 0 ||
      bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listener.get(), 64) != 0) {
    return FailErrno("listen on {}", address);
  }
  return listener;
}

}  // namespace capfence
