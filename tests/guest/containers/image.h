// The one image of the tests, which has busybox. With the host's /usr as a volume it has the rest.
#pragma once

#include "tests/guest/harness/daemon.h"

namespace capfence::test {

inline const std::string kImage = "localhost/busybox:latest";

void MakeRoot(const std::string& folder);

// Gives the path of an archive that podman, Docker and containerd all load. The annotations are its
// manifest's, and its labels too. Its command sleeps, as a pod's first container must.
std::string MakeImageArchive(const std::string& name = kImage, const Fields& annotations = {});

}  // namespace capfence::test
