// HTTP on the daemon's Unix sockets. It leaves no descriptor, thread or signal disposition behind,
// since the caller may go on to become a workload.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "client/settings.h"

namespace capfence {

struct Question {
  std::string_view method;
  std::string_view target;  // Already percent-encoded.
  std::string_view body;    // JSON, or empty.
  std::optional<std::string> idempotency_key;
};

struct Answer {
  unsigned status = 0;
  std::string body;
};

// Asks on the socket that is for this caller, and again for as long as the settings allow if it is
// rate-limited. Fails with `no_daemon` if nothing answers, and `forbidden` if it may not ask.
Result<Answer> Ask(const Settings& settings, const Question& question);

}  // namespace capfence
