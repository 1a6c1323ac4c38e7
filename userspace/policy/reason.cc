#include "policy/reason.h"

#include <cstring>

namespace capfence {

std::string_view NameOf(cf_reason reason) {
  switch (reason) {
    case CF_NO_CAPABILITY:
      return "no_capability";
    case CF_REVOKED:
      return "revoked";
    case CF_EXPIRED:
      return "expired";
    case CF_LEASE_LAPSED:
      return "lease_lapsed";
    case CF_SUSPENDED:
      return "suspended";
    case CF_STALE_EPOCH:
      return "stale_epoch";
    case CF_OUT_OF_POLICY:
      return "out_of_policy";
    case CF_PREREQUISITE_MISSING:
      return "prerequisite_missing";
    case CF_SYSCALL_NOT_ALLOWED:
      return "syscall_not_allowed";
    case CF_ISOLATION:
      return "isolation";
    case CF_ALLOWED:
      return "";
    case CF_LIMIT:
      break;
  }
  return "limit";
}

std::string_view ErrnoNameFor(cf_reason reason) {
  return reason == CF_ALLOWED ? "" : strerrorname_np(static_cast<int>(cf_errno_for(reason)));
}

}  // namespace capfence
