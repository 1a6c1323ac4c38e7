#include "broker/server.h"

#include <poll.h>

#include <list>

#include "base/encoding.h"
#include "broker/connection_limits.h"
#include "broker/stages/accept.h"
#include "broker/stages/lookups.h"

namespace capfence::broker {

class Server::Loop {
 public:
  Loop(std::span<const cf_sandbox> sandboxes, Fd channel, Fd listener)
      : services_{io_.get_executor(), {io_.get_executor(), sandboxes}},
        listener_(io_, listener.Release()) {
    Attach(std::move(channel));
    AwaitNextDaemon();
    Spawn(services_.executor, Watch(), [](const Result<>&) {});
  }

  Services& services() { return services_; }
  void Run() { io_.run(); }

 private:
  static constexpr auto kTick = std::chrono::milliseconds(100);
  static constexpr auto kLongestIdle = std::chrono::minutes(5);
  static constexpr size_t kMostRefusals = 256;

  void Attach(Fd socket) {
    const auto on_message = [this](const boost::json::value& json, Fd attached) {
      Take(protocol::FromJson<ToBroker>(json), std::move(attached));
    };
    const auto on_close = [this] {
      services_.daemon.SetChannel(nullptr);
      is_retired_ = true;  // The next daemon starts brokers of its own build.
      EndIfDone();
    };
    services_.daemon.SetChannel(Channel::Open(io_, std::move(socket), {on_message, on_close}));
  }

  // The hooks keep every sandbox from this socket, and its folder keeps out every user but root.
  void AwaitNextDaemon() {
    listener_.async_wait(asio::posix::stream_descriptor::wait_read, [this](const error_code&) {
      if (Fd socket(accept4(listener_.native_handle(), nullptr, nullptr, SOCK_CLOEXEC)); socket)
        Attach(std::move(socket));
      AwaitNextDaemon();
    });
  }

  void Take(ToBroker message, Fd attached) {
    if (message.answer) services_.daemon.Take(std::move(*message.answer));
    if (message.connection && attached) Serve(std::move(*message.connection), std::move(attached));
    if (message.datagram) Serve(std::move(*message.datagram));
    if (message.settings) {
      if (const Result<> taken = Configure(*message.settings); !taken) {
        std::fprintf(stderr, "%s: %s\n", kProgramName, taken.error().detail.c_str());
        io_.stop();
      }
    }
    is_retired_ = is_retired_ || message.retire;
    EndIfDone();
  }

  // A later daemon's settings are for the brokers that it starts.
  Result<> Configure(const Settings& settings) {
    if (maps_) {
      if (*maps_ != settings.maps) io_.stop();
      return {};
    }
    maps_ = settings.maps;
    if (!settings.authority.empty()) CF_TRY(services_.tls.SetAuthority(settings.authority));
    if (settings.upstream_proxy.empty()) return {};
    CF_ASSIGN(services_.upstream_proxy,
              UpstreamProxy::Parse(settings.upstream_proxy, settings.upstream_bypass));
    return {};
  }

  void Serve(Connection connection, Fd client) {
    Socket socket(services_.executor);
    error_code error;
    if (socket.assign({AF_INET, IPPROTO_TCP}, client.get(), error)) return;
    client.Release();
    std::optional<Error> refusal;
    if (connection.refusal) {
      refusal = Error{ParseCode(*connection.refusal).value_or(Code::kSystem),
                      connection.detail.value_or("")};
    } else if (const Result<> admitted = connections_.Acquire(connection.caller); !admitted) {
      refusal = services_.daemon.ReportLimit(connection.caller, admitted.error().detail);
    }
    const auto session = std::make_shared<Session>(services_, connection.caller, std::move(socket));
    if (refusal && refusals_ >= kMostRefusals) return session->Cut();
    refusals_ += refusal ? 1 : 0;
    if (std::exchange(is_asleep_, false)) tick_.Notify();
    const auto entry = sessions_.insert(sessions_.end(), session);
    Spawn(services_.executor,
          refusal ? Refuse(*session, std::move(connection), *refusal)
                  : Accept(*session, std::move(connection)),
          [this, entry, refused = refusal.has_value()](const Result<>& served) {
            if (!served) (*entry)->Cut();
            refused ? void(--refusals_) : connections_.Release((*entry)->caller);
            sessions_.erase(entry);
            NoteEndOfWork();
          });
  }

  // A query that is dropped is sent again.
  void Serve(Datagram query) {
    if (const Result<> admitted = lookups_.Acquire(query.caller); !admitted) {
      services_.daemon.ReportLimit(query.caller, "");
      return;
    }
    ++datagrams_;
    const Caller caller = query.caller;
    Spawn(services_.executor, AnswerDatagram(services_, std::move(query)),
          [this, caller](const Result<>&) {
            lookups_.Release(caller);
            --datagrams_;
            NoteEndOfWork();
          });
  }

  void NoteEndOfWork() {
    last_work_ = Clock::now();
    EndIfDone();
  }

  void EndIfDone() {
    if (is_retired_ && sessions_.empty() && datagrams_ == 0) io_.stop();
  }

  // Ends what has lost its capability while nothing is being sent, or has waited too long.
  void Check(const std::shared_ptr<Session>& session, Clock::time_point now,
             bool looks_for_hangups) {
    session->client.Tick(now);
    if (session->server.stream) session->server.stream->Tick(now);
    if (session->on_tick) session->on_tick();
    // Without TLS, a client that has only ended its request may still want the reply.
    if (looks_for_hangups && session->awaits_reply && session->server.stream &&
        session->client.Has(POLLRDHUP)) {
      session->awaits_reply = false;
      session->client.has_tls() || session->client.Has(0) ? session->Cut()
                                                          : session->server.stream->PassOnEnd();
    }
    if (session->is_being_checked || session->guard.IsSettled(Occasion::kIdle)) return;
    session->is_being_checked = true;
    Spawn(services_.executor, session->guard.Check(Occasion::kIdle), [session](const Result<>&) {
      session->is_being_checked = false;
      if (session->guard.IsDenied()) session->Cut();
    });
  }

  Task<> Watch() {
    for (uint64_t ticks = 0; true; ++ticks) {
      // One connection is often followed by more, which need not each wake it.
      const bool is_idle = is_asleep_ = sessions_.empty() && Clock::now() > last_work_ + 10 * kTick;
      const Clock::duration pause = is_idle ? Clock::duration(kLongestIdle) : kTick;
      co_await tick_.Wait(Clock::now() + pause);
      const Clock::time_point now = Clock::now();
      if (is_idle && now > last_work_ + kLongestIdle) {
        FromBroker message;
        message.idle = true;
        services_.daemon.Send(message);
      }
      for (const std::shared_ptr<Session>& session : sessions_) Check(session, now, ticks % 5 == 0);
    }
  }

  asio::io_context io_{1};
  Services services_;
  asio::posix::stream_descriptor listener_;
  Signal tick_{services_.executor};
  std::list<std::shared_ptr<Session>> sessions_;
  ConnectionLimits connections_, lookups_;
  size_t refusals_ = 0, datagrams_ = 0;
  Clock::time_point last_work_ = Clock::now();
  std::optional<uint64_t> maps_;
  bool is_retired_ = false;
  bool is_asleep_ = false;  // Watch has no session to look at.
};

Server::Server(std::span<const cf_sandbox> sandboxes, Fd channel, Fd listener)
    : loop_(std::make_unique<Loop>(sandboxes, std::move(channel), std::move(listener))) {}
Server::~Server() = default;

Result<> Server::LoadRoots() { return loop_->services().tls.LoadRoots(); }
void Server::UseSockets(SocketSource sockets) { loop_->services().sockets = std::move(sockets); }

Timeouts& Server::timeouts() { return loop_->services().timeouts; }
void Server::Run() { loop_->Run(); }

}  // namespace capfence::broker
