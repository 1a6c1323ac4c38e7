// The daemon's folders and its sockets.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "daemon/options.h"

namespace capfence {

// Makes the folders, and keeps other daemons out of them for as long as the result lives.
Result<std::vector<Fd>> ClaimFolders(const DaemonOptions& options);
Result<Fd> ClaimPinFolder(const std::string& path);

// Bound, and not yet listening. It replaces the socket of a daemon that has gone.
Result<Fd> BindSocket(const std::string& path, mode_t mode);

// `address` is as 127.0.0.1:9477 or [::1]:9477.
Result<Fd> ListenOnTcp(const std::string& address);

}  // namespace capfence
