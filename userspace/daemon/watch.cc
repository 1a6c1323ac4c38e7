#include "daemon/watch.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>

#include "base/error.h"

namespace capfence {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;

class Watcher : public std::enable_shared_from_this<Watcher> {
 public:
  // `serve` returns false if trying again at once would spin.
  Watcher(asio::io_context& io, Fd fd, std::function<bool(int)> serve)
      : descriptor_(io, fd.Release()), pause_(io), serve_(std::move(serve)) {}

  void Wait() {
    descriptor_.async_wait(asio::posix::stream_descriptor::wait_read, Then(&Watcher::Serve));
  }

 private:
  std::function<void(const error_code&)> Then(void (Watcher::*step)()) {
    return [weak = weak_from_this(), step](const error_code&) {
      if (const auto self = weak.lock()) ((*self).*step)();
    };
  }

  void Serve() {
    if (serve_(descriptor_.native_handle())) return Wait();
    pause_.expires_after(std::chrono::milliseconds(100));
    pause_.async_wait(Then(&Watcher::Wait));
  }

  asio::posix::stream_descriptor descriptor_;
  asio::steady_timer pause_;
  std::function<bool(int)> serve_;
};

Watch Start(asio::io_context& io, Fd fd, std::function<bool(int)> serve) {
  fcntl(fd.get(), F_SETFL, O_NONBLOCK);
  const auto watcher = std::make_shared<Watcher>(io, std::move(fd), std::move(serve));
  watcher->Wait();
  return watcher;
}

}  // namespace

Watch WatchInput(asio::io_context& io, Fd fd, std::function<void(int)> on_readable) {
  return Start(io, std::move(fd), [on_readable = std::move(on_readable)](int ready) {
    on_readable(ready);
    return true;
  });
}

Watch WatchListener(asio::io_context& io, Fd listener, std::function<void(Fd)> on_connection) {
  return Start(io, std::move(listener), [on_connection = std::move(on_connection)](int ready) {
    Fd connection(accept4(ready, nullptr, nullptr, SOCK_CLOEXEC));
    if (connection) {
      on_connection(std::move(connection));
    } else if (errno != EAGAIN && errno != ECONNABORTED &&
               errno != EINTR) {  // Out of descriptors, most likely.
      spdlog::warn("{}", FailErrno("accept a connection").value().detail);
      return false;
    }
    return true;
  });
}

}  // namespace capfence
