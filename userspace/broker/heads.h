// The heads of HTTP messages, as the broker reads and rewrites them. There is no I/O here.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace capfence::broker {

struct RequestHead {
  std::string method;
  std::string target;
  unsigned version = 0;  // 10 or 11.
  std::vector<std::pair<std::string, std::string>> fields;
  size_t content_length = 0;
};
Result<RequestHead> ParseRequestHead(std::string_view text);

struct ProxyRequest {
  std::string destination;  // HOST:PORT, as the client wrote it.
  std::string head;         // To send on. Empty for CONNECT.
};
// Each plain request gets a connection of its own, and names in `Host` the site that was judged.
Result<ProxyRequest> ReadProxyRequest(std::string_view text);

// Makes the answer to a plain request say that the connection ends with it. Otherwise a server
// could keep the connection, and be sent the client's requests for other sites.
class LastResponse {
 public:
  Result<std::string> operator()(std::string_view bytes);

 private:
  std::string held_;
  bool passed_ = false;
};

std::string ResponseOf(unsigned status, std::string_view type, std::string_view body,
                       std::string_view fields = "");
// As the API's, and with any `reason` in the status line and a header too: after CONNECT, clients
// show nothing else.
std::string ProblemResponse(const Error& error);

Error Denial(std::string_view reason, std::string_view errno_name, std::string_view capability,
             std::string_view object);
Error IoError(int error_number, std::string_view action);
// The text of a fact, or nothing.
std::string_view FactOf(const Error& error, std::string_view name);

}  // namespace capfence::broker
