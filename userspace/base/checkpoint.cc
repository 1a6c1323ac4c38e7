#include "base/checkpoint.h"

namespace capfence {

[[gnu::weak]] void Checkpoint(std::string_view /*step*/) {}

}  // namespace capfence
