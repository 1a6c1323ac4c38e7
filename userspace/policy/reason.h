// The words for why an access is denied, as records, replies and metrics have them.
#pragma once

#include <capfence/verdict.h>

#include <string_view>

namespace capfence {

// Empty for CF_ALLOWED, and "limit" for a number that this build does not know.
std::string_view NameOf(cf_reason reason);
// For the state of a capability, where CF_ALLOWED is "live".
inline std::string_view StateName(cf_reason state) {
  return state == CF_ALLOWED ? "live" : NameOf(state);
}
// The name of cf_errno_for(reason), and empty for CF_ALLOWED.
std::string_view ErrnoNameFor(cf_reason reason);

}  // namespace capfence
