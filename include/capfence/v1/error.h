// Failures as values.
#pragma once

#include <capfence/v1/object.h>

#include <stdexcept>

namespace capfence::v1 {

// What Error::code gives. A later daemon can send others, and `retryable` holds for those too.
namespace code {
inline constexpr std::string_view kMalformed = "malformed";
inline constexpr std::string_view kForged = "forged";
inline constexpr std::string_view kNotHolder = "not_holder";
inline constexpr std::string_view kRevoked = "revoked";
inline constexpr std::string_view kExpired = "expired";
inline constexpr std::string_view kSuspended = "suspended";
inline constexpr std::string_view kNotDelegable = "not_delegable";
inline constexpr std::string_view kEpochMismatch = "epoch_mismatch";
inline constexpr std::string_view kStaleEpoch = "stale_epoch";
inline constexpr std::string_view kClassNotAllowed = "class_not_allowed";
inline constexpr std::string_view kScopeExceeds = "scope_exceeds";
inline constexpr std::string_view kPrerequisiteMissing = "prerequisite_missing";
inline constexpr std::string_view kPathDiffers = "path_differs";
inline constexpr std::string_view kNotFound = "not_found";
inline constexpr std::string_view kNameTaken = "name_taken";
inline constexpr std::string_view kEpochNotLater = "epoch_not_later";
inline constexpr std::string_view kEpochChanged = "epoch_changed";
inline constexpr std::string_view kForceRequired = "force_required";
inline constexpr std::string_view kFilterOutdated = "filter_outdated";
inline constexpr std::string_view kIdempotencyKeyReused = "idempotency_key_reused";
inline constexpr std::string_view kLimit = "limit";
inline constexpr std::string_view kRateLimited = "rate_limited";
inline constexpr std::string_view kForbidden = "forbidden";
inline constexpr std::string_view kLeaseLapsed = "lease_lapsed";
inline constexpr std::string_view kHostUnreachable = "host_unreachable";
inline constexpr std::string_view kUnconfirmed = "unconfirmed";
inline constexpr std::string_view kDenied = "denied";
inline constexpr std::string_view kIoError = "io_error";
inline constexpr std::string_view kBadRequest = "bad_request";
inline constexpr std::string_view kBadPolicy = "bad_policy";
inline constexpr std::string_view kBadScope = "bad_scope";
inline constexpr std::string_view kMethodNotAllowed = "method_not_allowed";
inline constexpr std::string_view kUnsupportedHost = "unsupported_host";
inline constexpr std::string_view kNoDaemon = "no_daemon";
inline constexpr std::string_view kSystem = "system";
}  // namespace code

// The daemon's refusal, or in the same form a failure to reach it.
struct Error : Object {
  std::string code() const { return Text("code"); }
  std::string detail() const { return Text("detail"); }  // For people. Don't parse it.
  // Whether the request can succeed later, or after the step that its code calls for.
  bool retryable() const { return Flag("retryable"); }

  // Of epoch_mismatch.
  std::optional<std::uint64_t> token_epoch() const { return OptionalNumber("token_epoch"); }
  std::optional<std::uint64_t> receiver_epoch() const { return OptionalNumber("receiver_epoch"); }
  // Of stale_epoch, epoch_changed and epoch_not_later.
  std::optional<std::uint64_t> epoch() const { return OptionalNumber("epoch"); }
  // Of prerequisite_missing.
  Strings missing() const { return Texts("missing"); }
  // Of force_required and filter_outdated.
  Strings sandboxes() const { return Texts("sandboxes"); }
  Strings syscalls() const { return Texts("syscalls"); }
  // Of rate_limited, unless it was the kernel that refused.
  std::optional<std::uint64_t> retry_after_ms() const { return OptionalNumber("retry_after_ms"); }
  // Of bad_policy.
  std::optional<std::string> file() const { return OptionalText("file"); }
  std::optional<std::uint64_t> line() const { return OptionalNumber("line"); }
};

// Thrown only when the value of a failed Result is asked for.
class Exception : public std::runtime_error {
 public:
  explicit Exception(Error error)
      : std::runtime_error(error.code() + ": " + error.detail()), error_(std::move(error)) {}
  const Error& error() const { return error_; }

 private:
  Error error_;
};

// A reply or an Error.
template <typename T>
class [[nodiscard]] Result {
 public:
  explicit Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  explicit Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  bool FailedWith(std::string_view name) const { return !*this && error().code() == name; }

  const T& value() const& {
    if (!*this) throw Exception(error());
    return std::get<0>(state_);
  }
  T value() && { return value(); }
  const T* operator->() const { return &value(); }

  const Error& error() const { return std::get<1>(state_); }  // Only of a failure.

 private:
  std::variant<T, Error> state_;
};

}  // namespace capfence::v1
