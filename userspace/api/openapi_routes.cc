#include "api/router.h"

namespace capfence {

std::span<const Route> OpenApiRoutes() { return {}; }

}  // namespace capfence
