#include "client/http.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <system_error>
#include <thread>

#include "base/fd.h"
#include "base/inside.h"
#include "base/sockets.h"

namespace capfence {
namespace {

namespace http = boost::beast::http;
using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

constexpr milliseconds kTick{100};
constexpr milliseconds kFirstPause{10};
constexpr milliseconds kLongestPause{320};

bool IsRateLimited(const Result<HttpResponse>& response) {
  return response ? response->status == TraitsOf(Code::kRateLimited).http_status
                  : response.error().code == Code::kRateLimited;
}

// One request, with its retries. It never blocks for longer than kTick at a time, so that it can
// call the observer and check the timeout.
class HttpCall {
 public:
  explicit HttpCall(const Settings& settings)
      : settings_(&settings), inside_(IsInSandbox()), path_(settings.socket) {
    if (path_.empty())
      path_ = settings.run_dir +
              (inside_ || IsKeptFromAdminSocket(settings) ? "/agent.sock" : "/admin.sock");
  }
  HttpCall(const HttpCall&) = delete;
  HttpCall& operator=(const HttpCall&) = delete;
  ~HttpCall() {
    if (ticked_ && settings_->observer) settings_->observer(Waited(), true);
  }

  // The daemon does not act on a request that it rate-limits, so even a change is safe to send
  // again.
  Result<HttpResponse> Run(std::string_view bytes) {
    for (milliseconds pause = kFirstPause;; pause = std::min(2 * pause, kLongestPause)) {
      Result<HttpResponse> response = Attempt(bytes);
      if (!IsRateLimited(response) || Waited() + pause > settings_->patience) return response;
      std::this_thread::sleep_for(pause);
      if (!Tick()) return response;
    }
  }

 private:
  milliseconds Waited() const {
    return std::chrono::duration_cast<milliseconds>(Clock::now() - start_);
  }

  Result<> Tick() {
    if (settings_->timeout && Waited() >= *settings_->timeout) return NoResponse("timed out");
    ticked_ = true;
    if (settings_->observer) settings_->observer(Waited(), false);
    return {};
  }

  Failure NoResponse(std::string_view how) const {
    return Fail(Code::kNoDaemon,
                "capfenced at {} {} before it answered, so a change may or may not have been made",
                path_, how);
  }

  Failure Unreachable(int error_number) const {
    const std::string cause = std::generic_category().message(error_number);
    if (error_number == EBUSY) {
      return Fail(Code::kRateLimited, "this sandbox connects to {} too often: wait, and try again",
                  path_);
    }
    if (error_number == EACCES || error_number == EPERM) {
      return Fail(Code::kForbidden, "cannot use {}: {}. {}", path_, cause,
                  inside_ ? "A sandbox can reach only the agent.sock of its own daemon"
                          : "It is for root, so use sudo");
    }
    return Fail(Code::kNoDaemon,
                "cannot reach capfenced at {}: {}. {}, or set CAPFENCE_RUN_DIR to its --run-dir{}",
                path_, cause, inside_ ? "Wait for it to start" : "Start capfenced",
                inside_ ? "" : ". If it does not start, `capfence doctor` says why");
  }

  Result<HttpResponse> Attempt(std::string_view bytes) {
    CF_ASSIGN(const Fd connection, Connect());
    CF_TRY(Send(connection.get(), bytes));
    return Receive(connection.get());
  }

  Result<Fd> Connect() {
    if (const std::optional<VsockAddress> host = ParseVsock(path_)) {
      Fd connection = ConnectToVsock(*host);
      if (connection) return connection;
      return Fail(Code::kNoDaemon,
                  "cannot reach capfenced at {}: {}. On the host, `capfence sandbox vsock` binds "
                  "this guest",
                  path_, std::generic_category().message(errno));
    }
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path_.size() >= sizeof(address.sun_path)) return Unreachable(ENAMETOOLONG);
    path_.copy(address.sun_path, path_.size());
    Fd connection(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (!connection) return FailErrno("create a socket");
    // Poll cannot wait for room in a Unix listener's backlog.
    const timeval tick{.tv_usec = std::chrono::microseconds(kTick).count()};
    if (setsockopt(connection.get(), SOL_SOCKET, SO_SNDTIMEO, &tick, sizeof(tick)) != 0) {
      return FailErrno("set a socket's timeout");
    }
    while (connect(connection.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
      if (errno != EINTR && errno != EAGAIN) return Unreachable(errno);
      CF_TRY(Tick());
    }
    return connection;
  }

  // Returns the events that occurred.
  Result<int> Await(int fd, short events) {
    pollfd wanted{.fd = fd, .events = events};
    while (true) {
      const int ready = poll(&wanted, 1, kTick.count());
      if (ready > 0) return wanted.revents;
      if (ready < 0 && errno != EINTR) return FailErrno("wait for {}", path_);
      CF_TRY(Tick());
    }
  }

  // The daemon refuses a request that is too large without reading it all. So an early answer or a
  // closed connection only ends the sending, and the reply says what happened.
  Result<> Send(int fd, std::string_view bytes) {
    while (!bytes.empty()) {
      CF_ASSIGN(const int events, Await(fd, POLLIN | POLLOUT));
      if ((events & POLLIN) != 0) break;
      const ssize_t sent = send(fd, bytes.data(), bytes.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
      if (sent >= 0) {
        bytes.remove_prefix(static_cast<size_t>(sent));
      } else if (errno == EPIPE || errno == ECONNRESET) {
        break;
      } else if (errno != EAGAIN && errno != EINTR) {
        return Unreachable(errno);
      }
    }
    return {};
  }

  Result<HttpResponse> Receive(int fd) {
    http::response_parser<http::string_body> parser;
    parser.eager(true);
    parser.body_limit(uint64_t{4} << 30);
    std::string pending;
    std::array<char, 65536> block;
    while (!parser.is_done()) {
      CF_TRY(Await(fd, POLLIN));
      const ssize_t got = recv(fd, block.data(), block.size(), MSG_DONTWAIT);
      if (got < 0 && (errno == EAGAIN || errno == EINTR)) continue;
      if (got < 0 && errno != ECONNRESET) return Unreachable(errno);
      if (got <= 0) return NoResponse("went away");
      pending.append(block.data(), static_cast<size_t>(got));
      boost::beast::error_code error;
      pending.erase(0, parser.put(boost::asio::buffer(pending), error));
      if (error && error != http::error::need_more) {
        return Fail(Code::kSystem, "the answer from {} is not HTTP: {}", path_, error.message());
      }
    }
    return HttpResponse{parser.get().result_int(), std::move(parser.get().body())};
  }

  const Settings* settings_;
  bool inside_;  // Checked for each call, since a process can enter a sandbox between two.
  std::string path_;
  Clock::time_point start_ = Clock::now();
  bool ticked_ = false;
};

}  // namespace

bool IsKeptFromAdminSocket(const Settings& settings) {
  return faccessat(AT_FDCWD, (settings.run_dir + "/admin.sock").c_str(), W_OK, AT_EACCESS) != 0 &&
         errno == EACCES;
}

Result<HttpResponse> SendHttp(const Settings& settings, std::string_view method,
                              std::string_view target, std::string_view body,
                              const std::optional<std::string>& idempotency_key) {
  // A line break in any of these would start a header, or a request, of the caller's choosing.
  const auto visible = [](char c) { return c > ' ' && c < 0x7f; };
  for (const std::string_view word : {method, target}) {
    if (word.empty() || !std::ranges::all_of(word, visible)) {
      return Fail(Code::kBadRequest, "a method and a target are visible ASCII, with no spaces");
    }
  }
  if (!std::ranges::all_of(idempotency_key.value_or(""), visible)) {
    return Fail(Code::kBadRequest, "an idempotency key is visible ASCII, with no spaces");
  }
  std::string headers = body.empty() ? "" : "Content-Type: application/json\r\n";
  if (idempotency_key) headers += fmt::format("Idempotency-Key: {}\r\n", *idempotency_key);
  return HttpCall(settings).Run(fmt::format(
      "{} {} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n{}Content-Length: {}\r\n\r\n{}",
      method, target, headers, body.size(), body));
}

}  // namespace capfence
