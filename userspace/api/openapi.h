#pragma once

#include <string>

namespace capfence {

// OpenAPI 3.1 for every route, generated from its structs.
const std::string& OpenApiText();

}  // namespace capfence
