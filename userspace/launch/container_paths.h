// What capfence-runtime adds to a container, and how a path there is turned into the host's.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/error.h"

namespace capfence::launch {

// They are in /dev, since that is a tmpfs, and so the container's root gets no trace of them.
inline constexpr const char* kInsideProgramFolder = "/dev/capfence/bin";
inline constexpr const char* kInsideLibraries = "/dev/capfence/lib";
inline constexpr const char* kInsideMountList = "/dev/capfence/mounts";

// Each mount's path in the container and on the host, in the order of mounting. A tmpfs has no host
// path.
using MountList = std::vector<std::pair<std::string, std::string>>;
std::string EncodeMountList(const MountList& mounts);

// For a resolved path. One that is beneath a volume's host path, and in no volume, stays as it is,
// so that a path which capfence has printed can be typed in again.
Result<std::string> HostPathOf(const std::string& path, const MountList& mounts);
// The same for this process. Outside a container, a path is the host's already.
Result<std::string> HostPathOf(const std::string& path);

}  // namespace capfence::launch
