// Serves HTTP/1.1 on a listening Unix socket.
#pragma once

#include <cstddef>

#include "api/http.h"
#include "base/fd.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): Asio's name.
}

namespace capfence {

// Accepts for as long as `io` runs. A slow client holds up no other.
void Serve(boost::asio::io_context& io, Fd listener, size_t max_request_bytes, HttpHandler handler);

}  // namespace capfence
