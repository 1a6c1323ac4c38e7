#include "base/error.h"

#include <array>
#include <system_error>

namespace capfence {
namespace {

constexpr int kRefusal = 1;
constexpr int kBadInput = 2;
constexpr int kUnreachable = 3;

constexpr auto kTraits = std::to_array<CodeTraits>({
    {Code::kMalformed, "malformed", 400, kRefusal, false},
    {Code::kForged, "forged", 403, kRefusal, false},
    {Code::kNotHolder, "not_holder", 403, kRefusal, false},
    {Code::kRevoked, "revoked", 403, kRefusal, false},
    {Code::kExpired, "expired", 403, kRefusal, false},
    {Code::kSuspended, "suspended", 403, kRefusal, false},
    {Code::kNotDelegable, "not_delegable", 403, kRefusal, false},
    {Code::kEpochMismatch, "epoch_mismatch", 409, kRefusal, true},
    {Code::kStaleEpoch, "stale_epoch", 409, kRefusal, true},
    {Code::kClassNotAllowed, "class_not_allowed", 403, kRefusal, false},
    {Code::kScopeExceeds, "scope_exceeds", 403, kRefusal, false},
    {Code::kPrerequisiteMissing, "prerequisite_missing", 409, kRefusal, true},
    {Code::kPathDiffers, "path_differs", 409, kRefusal, false},
    {Code::kNotFound, "not_found", 404, kRefusal, false},
    {Code::kNameTaken, "name_taken", 409, kRefusal, false},
    {Code::kEpochNotLater, "epoch_not_later", 409, kRefusal, false},
    {Code::kEpochChanged, "epoch_changed", 409, kRefusal, false},
    {Code::kForceRequired, "force_required", 409, kRefusal, false},
    {Code::kFilterOutdated, "filter_outdated", 409, kRefusal, false},
    {Code::kKeyReused, "idempotency_key_reused", 422, kRefusal, false},
    {Code::kLimit, "limit", 422, kRefusal, false},
    {Code::kRateLimited, "rate_limited", 429, kRefusal, true},
    {Code::kForbidden, "forbidden", 403, kRefusal, false},
    {Code::kLeaseLapsed, "lease_lapsed", 503, kRefusal, true},
    {Code::kHostUnreachable, "host_unreachable", 503, kRefusal, true},
    {Code::kUnconfirmed, "unconfirmed", 504, kRefusal, true},
    {Code::kDenied, "denied", 403, kRefusal, false},
    {Code::kIoError, "io_error", 502, kRefusal, false},
    {Code::kBadRequest, "bad_request", 400, kBadInput, false},
    {Code::kBadPolicy, "bad_policy", 400, kBadInput, false},
    {Code::kBadScope, "bad_scope", 400, kBadInput, false},
    {Code::kMethodNotAllowed, "method_not_allowed", 405, kBadInput, false},
    {Code::kUnsupportedHost, "unsupported_host", 500, kRefusal, false},
    {Code::kNoDaemon, "no_daemon", 503, kUnreachable, true},
    {Code::kSystem, "system", 500, kRefusal, false},
});

constexpr bool IsIndexedByCode() {
  for (size_t i = 0; i < kTraits.size(); ++i) {
    if (static_cast<size_t>(kTraits[i].code) != i) return false;
  }
  return kTraits.back().code == Code::kSystem;
}
static_assert(IsIndexedByCode());

}  // namespace

const CodeTraits& TraitsOf(Code code) { return kTraits[static_cast<size_t>(code)]; }

std::optional<Code> ParseCode(std::string_view name) {
  for (const CodeTraits& traits : kTraits) {
    if (traits.name == name) return traits.code;
  }
  return std::nullopt;
}

Failure MakeFailure(Code code, std::string detail, std::vector<Fact> facts) {
  return Failure(Error{code, std::move(detail), std::move(facts)});
}

Failure MakeSystemFailure(int error_number, std::string_view action) {
  return Fail(Code::kSystem, "cannot {}: {}", action,
              std::generic_category().message(error_number));
}

}  // namespace capfence
