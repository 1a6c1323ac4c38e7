// The daemon's folders and its socket.
#pragma once

#include <string>
#include <vector>

#include "base/fd.h"
#include "daemon/options.h"

namespace capfence {

// Makes the folders, and keeps other daemons out of them for as long as the result lives.
Result<std::vector<Fd>> ClaimFolders(const DaemonOptions& options);
Result<Fd> ClaimPinFolder(const std::string& path);

// Bound, for root alone, and not yet listening. It replaces the socket of a daemon that has gone.
Result<Fd> BindSocket(const std::string& path);

}  // namespace capfence
