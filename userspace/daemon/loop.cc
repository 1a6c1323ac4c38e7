#include "daemon/loop.h"

#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include "api/server.h"
#include "api/turns.h"
#include "daemon/gatehouse.h"
#include "daemon/membership.h"

namespace capfence {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Watched = asio::posix::stream_descriptor;

constexpr std::chrono::milliseconds kTick(100);

class Chores {
 public:
  Chores(asio::io_context& io, Controller& controller, Gatehouse& gatehouse)
      : controller_(&controller),
        gatehouse_(&gatehouse),
        denials_(io, dup(controller.denials_fd())),
        exits_(io, dup(controller.exits_fd())),
        timer_(io) {
    AwaitExits();
    Tick();
  }

 private:
  // One batch at a time, with requests served in between. If a wake-up brings nothing, the log is
  // stuck or a record is unfinished, and waiting again would spin: the next tick takes over.
  void MoveDenials(bool woken = false) {
    resting_ = false;
    if (controller_->MoveDenials()) {
      asio::post(denials_.get_executor(), [this] { MoveDenials(); });
    } else if (woken) {
      resting_ = true;
    } else {
      denials_.async_wait(Watched::wait_read, [this](const error_code&) { MoveDenials(true); });
    }
  }

  void AwaitExits() {
    exits_.async_wait(Watched::wait_read, [this](const error_code&) {
      controller_->DestroyEnded();
      AwaitExits();
    });
  }

  void Tick() {
    controller_->Tidy();
    gatehouse_->Tidy();
    if (resting_) MoveDenials();
    timer_.expires_after(kTick);
    timer_.async_wait([this](const error_code&) { Tick(); });
  }

  Controller* controller_;
  Gatehouse* gatehouse_;
  Watched denials_;
  Watched exits_;
  asio::steady_timer timer_;
  bool resting_ = true;
};

}  // namespace

Result<> RunLoop(Backend& backend, Listeners listeners, const DaemonOptions& options) {
  constexpr size_t kLargestOfAgent = size_t{256} << 10;
  asio::io_context io(1);
  Turns turns(io);
  asio::signal_set stop(io, SIGTERM, SIGINT);
  stop.async_wait([&](const error_code&, int) { io.stop(); });

  // Half of the descriptors stay for the processes that sandboxes end with.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const size_t connections = std::clamp<size_t>(files.rlim_cur / 4, 16, 8192);
  const auto dispatch = std::bind_front(Dispatch, std::ref(backend));
  std::optional<Gatehouse> gatehouse;
  const auto identify = [&](int connection, Peer& peer) {
    IdentifyAgent(backend.controller.graph(), gatehouse->CallerOn(connection), peer);
  };
  const Server agent_api = MakeServer(turns, {std::min(options.max_request_bytes, kLargestOfAgent),
                                              connections, dispatch, identify});
  backend.gates = &gatehouse.emplace(turns, backend, options, agent_api);
  Chores chores(io, backend.controller, *gatehouse);
  Membership membership(io, backend);
  if (!options.fleet.urls.empty()) CF_TRY(membership.Join(options));
  std::vector<Watch> watches = {
      WatchListener(turns, std::move(listeners.admin),
                    MakeServer(turns, {options.max_request_bytes, connections, dispatch})),
      WatchListener(turns, std::move(listeners.agent), agent_api)};
  if (listeners.metrics) {
    watches.push_back(WatchListener(
        turns, std::move(listeners.metrics),
        MakeServer(turns, {1, 16, std::bind_front(DispatchMetrics, std::cref(backend))})));
  }
  sd_notify(0, "READY=1");
  io.run();
  sd_notify(0, "STOPPING=1");
  return {};
}

}  // namespace capfence
