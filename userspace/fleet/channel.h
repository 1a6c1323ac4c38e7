// HTTP/1.1 to one etcd member, with or without TLS, on the daemon's loop.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "base/error.h"
#include "fleet/options.h"

namespace boost::asio {
class io_context;  // NOLINT(readability-identifier-naming): it is Asio's.
}

namespace capfence::fleet {

struct Endpoint {
  std::string url;
  bool tls = false;
  std::string host;
  std::string port;
};

Result<Endpoint> ParseEndpoint(const std::string& url);

// One connection, made on first use, for one request at a time. A failure closes it for good.
class Channel {
 public:
  using Receiver = std::function<void(Result<std::string>)>;

  virtual ~Channel() = default;
  // Any status but 200 is a failure.
  virtual void Post(std::string_view target, std::string_view body,
                    std::chrono::nanoseconds timeout, Receiver receive) = 0;
  // Gives each line of a reply that has no end, and at last a failure.
  virtual void Follow(std::string_view target, std::string_view body,
                      std::chrono::nanoseconds timeout, Receiver receive) = 0;
  virtual void Close() = 0;  // The receiver is not called again.
};

using Dialer = std::function<std::shared_ptr<Channel>(const Endpoint&)>;
Result<Dialer> MakeDialer(boost::asio::io_context& io, const TlsFiles& files);

}  // namespace capfence::fleet
