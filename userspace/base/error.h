// Failures as values. Each cause has a code, so that no caller parses text.
#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tl/expected.hpp>
#include <utility>
#include <variant>
#include <vector>

namespace capfence {

// The names are part of the API: docs/reference/errors.md lists them.
enum class Code : uint8_t {
  // Why a delegation is refused, in the order of the checks.
  kMalformed,
  kForged,
  kNotHolder,
  kRevoked,
  kExpired,
  kSuspended,
  kNotDelegable,
  kEpochMismatch,
  kStaleEpoch,
  kClassNotAllowed,
  kScopeExceeds,
  kPrerequisiteMissing,
  kPathDiffers,
  // Other refusals.
  kNotFound,
  kNameTaken,
  kEpochNotLater,
  kEpochChanged,
  kForceRequired,
  kFilterOutdated,
  kKeyReused,
  kLimit,
  kRateLimited,
  kForbidden,
  // In a fleet.
  kLeaseLapsed,
  kHostUnreachable,
  kUnconfirmed,
  // From the broker.
  kDenied,
  kIoError,
  // Bad input.
  kBadRequest,
  kBadPolicy,
  kBadScope,
  kMethodNotAllowed,
  // The machine.
  kUnsupportedHost,
  kNoDaemon,
  kSystem,
};

struct CodeTraits {
  Code code;
  std::string_view name;
  unsigned http_status;
  int exit_status;
  bool retryable;
};

const CodeTraits& TraitsOf(Code code);
std::optional<Code> ParseCode(std::string_view name);

// A field that travels with an error, such as `token_epoch`.
struct Fact {
  std::string name;
  std::variant<uint64_t, std::string, std::vector<std::string>> value;
};

struct Error {
  Code code;
  std::string detail;
  std::vector<Fact> facts;
};

template <typename T = void>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

Failure MakeFailure(Code code, std::string detail, std::vector<Fact> facts = {});
Failure MakeSystemFailure(int error_number, std::string_view action);

template <typename... Args>
[[nodiscard]] Failure Fail(Code code, fmt::format_string<Args...> detail, Args&&... args) {
  return MakeFailure(code, fmt::format(detail, std::forward<Args>(args)...));
}

// For a call that has just set errno: FailErrno("open {}", path) reads "cannot open PATH: cause".
template <typename... Args>
[[nodiscard]] Failure FailErrno(fmt::format_string<Args...> action, Args&&... args) {
  const int error_number = errno;
  return MakeSystemFailure(error_number, fmt::format(action, std::forward<Args>(args)...));
}

}  // namespace capfence

#define CF_PASTE_TOKENS(a, b) a##b
#define CF_PASTE(a, b) CF_PASTE_TOKENS(a, b)

// Returns the error of a Result to the caller.
#define CF_TRY(expression)                                     \
  do {                                                         \
    if (auto cf_tried = (expression); !cf_tried) {             \
      return ::capfence::Failure(std::move(cf_tried.error())); \
    }                                                          \
  } while (false)

// The same, and otherwise moves the value out: CF_ASSIGN(const Scope scope, ParseScope(...)).
#define CF_ASSIGN(target, expression) CF_ASSIGN_VIA(CF_PASTE(cf_got_, __LINE__), target, expression)
#define CF_ASSIGN_VIA(result, target, expression)                     \
  auto result = (expression);                                         \
  if (!result) return ::capfence::Failure(std::move(result.error())); \
  target = std::move(*result)
