// podman copies an image's annotations to its containers, where they look like the operator's.
#pragma once

#include <string>

#include "base/error.h"

namespace capfence::runtime {

// Fails unless podman's store shows that the container's image has no annotation of capfence's.
// `root` is the container's. Other engines pass on no annotation of an image's.
Result<> CheckImageChoosesNothing(const std::string& bundle, const std::string& root);

}  // namespace capfence::runtime
