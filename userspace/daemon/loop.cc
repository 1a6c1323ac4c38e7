#include "daemon/loop.h"

#include <spdlog/spdlog.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <ranges>
#include <thread>

#include "api/request_queue.h"
#include "api/server.h"
#include "api/urgent.h"
#include "controller/housekeeping.h"
#include "daemon/fleet_runner.h"
#include "daemon/sandbox_listeners.h"
#include "daemon/users.h"
#include "kernel/host_log.h"

namespace capfence {
namespace {

namespace asio = boost::asio;
using boost::system::error_code;
using Descriptor = asio::posix::stream_descriptor;

constexpr std::chrono::milliseconds kTick(100);

// The main thread's work apart from requests: on a timer, and when the kernel has something to
// read.
class BackgroundWork {
 public:
  BackgroundWork(asio::io_context& io, Controller& controller, Housekeeping& housekeeping,
                 SandboxListeners& listeners, HostLogGuard& host_log)
      : controller_(controller),
        housekeeping_(housekeeping),
        listeners_(listeners),
        host_log_(host_log),
        denials_(io, dup(controller.denials.ring().fd())),
        exits_(WatchInput(io, Fd(dup(controller.resources.processes.fd())),
                          [this](int) { DestroyEnded(); })),
        floods_(WatchInput(io, Fd(dup(host_log.fd())), [this](int) { GuardHostLog(); })),
        timer_(io) {
    Tick();
  }

 private:
  // One batch at a time, with requests served in between. If a wake-up brings nothing, the log is
  // stuck or a record is unfinished, and waiting again would spin: the next tick takes over.
  void MoveDenials(bool woken = false) {
    waits_for_tick_ = false;
    if (housekeeping_.MoveDenials()) {
      asio::post(denials_.get_executor(), [this] { MoveDenials(); });
    } else if (woken) {
      waits_for_tick_ = true;
    } else {
      denials_.async_wait(Descriptor::wait_read, [this](const error_code&) { MoveDenials(true); });
    }
  }

  void DestroyEnded() {
    controller_.committer.CatchUp();
    controller_.sandboxes.DestroyEnded();
  }

  void GuardHostLog() {
    const Result<std::vector<uint32_t>> muted = host_log_.Step();
    if (!muted) return housekeeping_.Warn(Failure(muted.error()));
    for (const uint32_t uid : *muted)
      controller_.reporter.Report(Principal::Daemon(), "host_log_muted", {{"uid", uid}});
  }

  void Tick() {
    housekeeping_.Tick();
    GuardHostLog();
    listeners_.Maintain();
    if (waits_for_tick_) MoveDenials();
    timer_.expires_after(kTick);
    timer_.async_wait([this](const error_code&) { Tick(); });
  }

  Controller& controller_;
  Housekeeping& housekeeping_;
  SandboxListeners& listeners_;
  HostLogGuard& host_log_;
  Descriptor denials_;
  Watch exits_;
  Watch floods_;
  asio::steady_timer timer_;
  bool waits_for_tick_ = true;
};

// Serves one of the API's sockets on a thread of its own. That thread reads requests, writes
// replies and commits urgent changes, whatever the main thread is doing.
class ApiSocket {
 public:
  // `io` is for this socket alone, and must outlive the loop of `queue`. `agents` tells which
  // sandbox has connected, and is null for admin.sock.
  ApiSocket(asio::io_context& io, RequestQueue& queue, Backend& backend, Service service,
            const Callers* agents, const DaemonOptions& options)
      : io_(io),
        graph_(backend.controller.state.graph),
        agents_(agents),
        users_(options.users_group),
        urgent_(backend, io, queue, !options.fleet.urls.empty()) {
    service.handler = std::bind_front(Dispatch, std::ref(backend));
    service.urgent = std::bind_front(&UrgentRequests::Take, &urgent_);
    server_ = MakeServer(io, queue, std::move(service));
    thread_ = std::thread([this] {
      const auto even_when_idle = asio::make_work_guard(io_);
      io_.run();
    });
  }
  ApiSocket(const ApiSocket&) = delete;
  ApiSocket& operator=(const ApiSocket&) = delete;
  ~ApiSocket() {
    io_.stop();
    thread_.join();
  }

  // Replaces any earlier listener. Open connections stay.
  void Listen(Fd listener) {
    const auto serve = [this](Fd connection) {
      const Peer peer = Identify(connection.get());
      server_(std::move(connection), peer);
    };
    asio::post(io_, [this, serve, listener = std::move(listener)]() mutable {
      listener_ = WatchListener(io_, std::move(listener), serve);
    });
  }

  const Server& server() const { return server_; }

 private:
  Peer Identify(int connection) {
    if (agents_ == nullptr) return {};
    Peer peer = IdentifyAgent(graph_, agents_->OnUnix(connection));
    if (peer.sandbox == 0 && agents_->IsUntagged(connection))
      peer.user = users_.Identify(connection);
    return peer;
  }

  asio::io_context& io_;
  const Graph& graph_;
  const Callers* agents_;
  Users users_;
  UrgentRequests urgent_;
  Server server_;
  Watch listener_;
  std::thread thread_;
};

// admin.sock and agent.sock, which are made again if they or the daemon's folders are removed.
class Sockets {
 public:
  Sockets(ControlPlane& plane, Folders& folders, const std::string& run_dir, ApiSocket& admin,
          ApiSocket& agent)
      : plane_(plane),
        folders_(folders),
        sockets_{
            {{run_dir + "/admin.sock", 0600, &admin}, {run_dir + "/agent.sock", 0666, &agent}}} {}
  Sockets(const Sockets&) = delete;
  Sockets& operator=(const Sockets&) = delete;
  ~Sockets() {
    plane_.state->remake_folders = [] { return Result<>(); };
    for (const Socket& socket : sockets_) {
      if (socket.IsInPlace()) unlink(socket.path.c_str());
    }
  }

  // Binds whichever is missing. The hooks must be told of a socket before it starts to listen.
  Result<> EnsureListening() {
    CF_ASSIGN(const bool remade, folders_.Remake());
    if (!remade && std::ranges::all_of(sockets_, &Socket::IsInPlace)) return {};
    std::vector<std::pair<Socket*, Fd>> bound;
    for (Socket& socket : sockets_) {
      if (socket.IsInPlace()) continue;
      CF_ASSIGN(Fd listener, BindSocket(socket.path, socket.mode));
      bound.emplace_back(&socket, std::move(listener));
    }
    CF_TRY(plane_.kernel->MarkSockets(sockets_[0].path, sockets_[1].path));
    for (auto& [socket, listener] : std::views::reverse(bound)) {
      if (listen(listener.get(), SOMAXCONN) != 0) return FailErrno("listen on {}", socket->path);
      socket->id = IdOfFile(socket->path);
      socket->api->Listen(std::move(listener));
    }
    return {};
  }

 private:
  struct Socket {
    std::string path;
    mode_t mode;
    ApiSocket* api;
    FileId id;
    bool IsInPlace() const { return id != FileId() && id == IdOfFile(path); }
  };

  ControlPlane& plane_;
  Folders& folders_;
  std::array<Socket, 2> sockets_;
};

}  // namespace

Result<> RunLoop(ControlPlane& plane, Backend& backend, Folders& folders, Fd metrics,
                 const DaemonOptions& options) {
  constexpr size_t kMaxAgentRequestBytes = size_t{256} << 10;
  Controller& controller = backend.controller;
  CF_ASSIGN(const auto host_log,
            HostLogGuard::Open(plane.kernel->programs(), *controller.state.mirror.maps().host));
  Housekeeping housekeeping(controller);
  housekeeping.Tick();
  asio::io_context admin_io(1), agent_io(1), io(1);
  RequestQueue queue(io);
  asio::signal_set stop(io, SIGTERM, SIGINT);
  stop.async_wait([&](const error_code&, int) { io.stop(); });

  // Each socket gets a quarter of the descriptors. The rest are for watching the processes whose
  // exit ends a sandbox.
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  const size_t connections = std::clamp<size_t>(files.rlim_cur / 4, 16, 8192);
  const bool in_fleet = !options.fleet.urls.empty();
  const Callers callers = plane.kernel->callers();
  ApiSocket admin(admin_io, queue, backend, {options.max_request_bytes, connections}, nullptr,
                  options);
  ApiSocket agent(agent_io, queue, backend,
                  {.max_request_bytes = std::min(options.max_request_bytes, kMaxAgentRequestBytes),
                   .max_connections = connections,
                   .max_bytes_of_user = options.max_request_bytes},
                  &callers, options);
  SandboxListeners listeners(io, backend, *plane.kernel, options, agent.server());
  backend.listeners = &listeners;
  BackgroundWork background(io, controller, housekeeping, listeners, *host_log);
  FleetRunner fleet(io, backend);
  if (in_fleet) CF_TRY(fleet.Join(options));

  Sockets sockets(plane, folders, options.run_dir, admin, agent);
  CF_TRY(sockets.EnsureListening());
  controller.state.remake_folders = [&sockets] { return sockets.EnsureListening(); };
  Watch scrapes;
  if (metrics) {
    const Server server =
        MakeServer(io, queue, {1, 16, std::bind_front(DispatchMetrics, std::cref(backend))});
    scrapes = WatchListener(io, std::move(metrics),
                            [server](Fd connection) { server(std::move(connection), {}); });
  }
  const Graph& graph = controller.state.graph;
  spdlog::info("enforcing at fence {}, epoch {}, with {} sandboxes; serving {}/admin.sock",
               graph.fence(), graph.epochs().Latest().number, graph.live_sandbox_count(),
               options.run_dir);
  sd_notify(0, "READY=1");
  io.run();
  sd_notify(0, "STOPPING=1");
  std::ignore = folders.Remake();
  return {};
}

}  // namespace capfence
