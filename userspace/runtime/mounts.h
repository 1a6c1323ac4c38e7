// Sorts a container's mounts into its own and its volumes.
#pragma once

#include "launch/container_paths.h"
#include "runtime/spec.h"

namespace capfence::runtime {

// Fills in the root, the volumes and the own files. In `spec`, it resolves the root and each
// source, so that the runtime mounts what was granted. It also turns each device into a bind mount,
// since a node that the runtime made would have no path on the host, and keeps the runtime from
// copying a volume into a tmpfs.
Result<launch::MountList> ReadMounts(boost::json::object& spec, const std::string& bundle,
                                     protocol::ContainerRequest& request);

}  // namespace capfence::runtime
