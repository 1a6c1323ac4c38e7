// Debian's podman, Docker and containerd, with their default privileges and seccomp profiles. They
// change the guest's network, so their tests have a boot of their own.
#pragma once

#include "tests/guest/containers/image.h"

namespace capfence::test {

inline const std::string kInstalledRuntime = "/usr/bin/capfence-runtime";

// Each of these may be called again. The engine then has kImage.
void StartPodman();
// It knows the runtimes `capfence`, `crun` and `runc`.
void StartDocker();
// It has the settings of packaging/kubernetes, and kImage in the namespace k8s.io.
void StartContainerd();
inline const std::string kContainerdSocket = "/run/cri/containerd.sock";

}  // namespace capfence::test
