// The launcher's part in a private network.
#pragma once

#include <functional>
#include <string>

#include "base/error.h"

namespace capfence::launch {

// For a user, to whom the daemon gives no namespace. It makes a user namespace with the same ids,
// and a network in that, and calls `work` with the pid of a process that is in both.
Result<> WithOwnNetwork(const std::function<Result<>(int pid)>& work);

// A user also joins the user namespace that it belongs to.
Result<> JoinNetwork(const std::string& path);

}  // namespace capfence::launch
