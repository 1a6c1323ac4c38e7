#include "client/http.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <system_error>

#include "base/fd.h"

namespace capfence {
namespace {

namespace http = boost::beast::http;

Failure Unreachable(const std::string& path, int error_number) {
  const std::string cause = std::generic_category().message(error_number);
  if (error_number == EACCES || error_number == EPERM) {
    return Fail(Code::kForbidden,
                "cannot use {}: {}. It is for root, so use sudo; no sandbox can reach it", path,
                cause);
  }
  return Fail(Code::kNoDaemon,
              "cannot reach capfenced at {}: {}. Start capfenced, or set CAPFENCE_RUN_DIR to its "
              "--run-dir",
              path, cause);
}

Result<Fd> Connect(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof(address.sun_path)) return Unreachable(path, ENAMETOOLONG);
  path.copy(address.sun_path, path.size());
  Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!connection) return FailErrno("create a socket");
  while (connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
    if (errno != EINTR) return Unreachable(path, errno);
  }
  return connection;
}

std::string Serialize(const HttpRequest& request) {
  return fmt::format(
      "{} {} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{}Content-Length: {}\r\n\r\n{}",
      request.method, request.target,
      request.body.empty() ? "" : "Content-Type: application/json\r\n", request.body.size(),
      request.body);
}

// The daemon refuses a request that is too large without reading it all. So an early answer or a
// closed connection only ends the sending, and the reply says what happened.
Result<> Send(int fd, const std::string& path, std::string_view bytes) {
  while (!bytes.empty()) {
    pollfd ready{.fd = fd, .events = POLLIN | POLLOUT};
    if (poll(&ready, 1, -1) < 0 && errno != EINTR) return FailErrno("wait for {}", path);
    if ((ready.revents & POLLIN) != 0) break;
    const ssize_t sent = send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent >= 0) {
      bytes.remove_prefix(static_cast<size_t>(sent));
    } else if (errno == EPIPE || errno == ECONNRESET) {
      break;
    } else if (errno != EAGAIN && errno != EINTR) {
      return Unreachable(path, errno);
    }
  }
  return {};
}

// Empty at the end of the stream.
Result<std::string> ReceiveSome(int fd, const std::string& path) {
  std::array<char, 65536> block;
  while (true) {
    const ssize_t got = recv(fd, block.data(), block.size(), 0);
    if (got >= 0) return std::string(block.data(), static_cast<size_t>(got));
    if (errno == ECONNRESET) return std::string();
    if (errno != EINTR) return Unreachable(path, errno);
  }
}

Result<HttpReply> Receive(int fd, const std::string& path) {
  http::response_parser<http::string_body> parser;
  parser.eager(true);
  parser.body_limit(uint64_t{4} << 30);
  std::string pending;
  while (!parser.is_done()) {
    CF_ASSIGN(const std::string more, ReceiveSome(fd, path));
    if (more.empty()) {
      return Fail(Code::kNoDaemon,
                  "capfenced at {} went away before it answered, so a change may or may not have "
                  "been made",
                  path);
    }
    pending += more;
    boost::beast::error_code error;
    pending.erase(0, parser.put(boost::asio::buffer(pending), error));
    if (error && error != http::error::need_more) {
      return Fail(Code::kSystem, "the answer from {} is not HTTP: {}", path, error.message());
    }
  }
  return HttpReply{parser.get().result_int(), std::move(parser.get().body())};
}

}  // namespace

Result<HttpReply> Exchange(const std::string& socket_path, const HttpRequest& request) {
  CF_ASSIGN(const Fd connection, Connect(socket_path));
  CF_TRY(Send(connection.get(), socket_path, Serialize(request)));
  return Receive(connection.get(), socket_path);
}

}  // namespace capfence
