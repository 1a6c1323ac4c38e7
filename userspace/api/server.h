// Serves HTTP/1.1.
#pragma once

#include <cstddef>

#include "api/http.h"
#include "base/fd.h"

namespace capfence {

class Turns;

struct Service {
  size_t max_request_bytes = 0;
  size_t max_connections = 0;
  HttpHandler handler;
  std::function<void(int connection, Peer& peer)> identify;  // Adds to what SO_PEERCRED says.
};

// Serves each connection that it is given, while the loop of `turns` runs. A slow client holds up
// no other.
using Server = std::function<void(Fd connection)>;
Server MakeServer(Turns& turns, Service service);

}  // namespace capfence
