// The broker's errors, and the replies that carry them.
#pragma once

#include "broker/wire/head.h"

namespace capfence::broker {

Error Denial(std::string_view reason, std::string_view errno_name, std::string_view capability,
             std::string_view object);
// A timeout has the status 504, and any other 502.
Error IoError(int error_number, std::string_view action);
// For a reply that can't be passed on.
Error BadReply(std::string_view cause);
// The text of a fact, or nothing.
std::string_view FactOf(const Error& error, std::string_view name);

// The head that goes with ProblemText. Any `reason` is in the status line and in a field too, as is
// the cause of an `io_error`: after CONNECT, clients show nothing else.
Head ProblemHead(const Error& error);
// These two are whole replies in HTTP/1, which end the connection.
std::string ProblemResponse(const Error& error);
std::string ResponseOf(std::string_view type, std::string_view body);

}  // namespace capfence::broker
