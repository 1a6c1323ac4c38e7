// The daemon's folders and its sockets.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "base/files.h"
#include "daemon/options.h"

namespace capfence {

// Keeps other daemons out of the folders for as long as it lives.
class Folders {
 public:
  static Result<Folders> Claim(const DaemonOptions& options);
  // Makes and claims again any that were removed. Returns whether there were any.
  Result<bool> Remake();

 private:
  struct Folder {
    std::string path;
    mode_t mode = 0;
    std::string lock_path;
    Fd lock;
    FileId id;
  };
  std::vector<Folder> folders_;
};

Result<Fd> ClaimPinFolder(const std::string& path);

// Bound, and not yet listening. It replaces the socket of a daemon that has gone.
Result<Fd> BindSocket(const std::string& path, mode_t mode);

// `address` is as 127.0.0.1:9477 or [::1]:9477.
Result<Fd> ListenOnTcp(const std::string& address);

}  // namespace capfence
