#include "daemon/api_socket.h"

namespace capfence {

ApiSocket::ApiSocket(boost::asio::io_context& io, RequestQueue& queue, Backend& backend,
                     Service service, const Callers* agents, bool in_fleet)
    : io_(io),
      graph_(backend.controller.state.graph),
      agents_(agents),
      urgent_(backend, io, queue, in_fleet) {
  service.handler = std::bind_front(Dispatch, std::ref(backend));
  service.urgent = std::bind_front(&UrgentRequests::Take, &urgent_);
  server_ = MakeServer(io, queue, std::move(service));
  thread_ = std::thread([this] {
    const auto even_when_idle = boost::asio::make_work_guard(io_);
    io_.run();
  });
}

ApiSocket::~ApiSocket() {
  io_.stop();
  thread_.join();
}

void ApiSocket::Listen(Fd listener) {
  const auto serve = [this](Fd connection) {
    const Peer peer =
        agents_ != nullptr ? IdentifyAgent(graph_, agents_->OnUnix(connection.get())) : Peer();
    server_(std::move(connection), peer);
  };
  boost::asio::post(io_, [this, serve, listener = std::move(listener)]() mutable {
    listener_ = WatchListener(io_, std::move(listener), serve);
  });
}

}  // namespace capfence
