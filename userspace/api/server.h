// Serves HTTP/1.1.
#pragma once

#include <cstddef>

#include "api/http.h"
#include "base/fd.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): it is Asio's.
}

namespace capfence {

class RequestQueue;

struct Service {
  size_t max_request_bytes = 0;
  size_t max_connections = 0;
  HttpHandler handler;  // It runs on the main thread.
  // Sees each request first, on the server's own thread. If it returns true it has taken that, and
  // will send the reply from any thread.
  std::function<bool(const HttpRequest&, const SendReply&)> urgent;
  size_t max_bytes_of_user = 0;  // In place of max_request_bytes.
};

// Serves each connection that it is given, from any thread. `peer` has what SO_PEERCRED doesn't
// say. A slow client holds up no other.
using Server = std::function<void(Fd connection, const Peer& peer)>;
// It reads and writes in `io`, which must outlive the loop of `queue`.
Server MakeServer(boost::asio::io_context& io, RequestQueue& queue, Service service);

}  // namespace capfence
