// One client's connection, and the server that it is joined to. Each of stages/ works on one.
#pragma once

#include "broker/recent_lookups.h"
#include "broker/resolver.h"
#include "broker/socket_source.h"
#include "broker/tls.h"
#include "broker/upstream_proxy.h"

namespace capfence::broker {

// docs/reference/quotas.md lists these.
struct Timeouts {
  Clock::duration head = std::chrono::seconds(60);     // For a request's, and for a TLS handshake.
  Clock::duration connect = std::chrono::seconds(10);  // For all of a name's addresses together.
  Clock::duration reply =
      std::chrono::minutes(15);                    // From the end of a request to its reply's head.
  Clock::duration idle = std::chrono::minutes(5);  // Between two requests.
};

// What all sessions share.
struct Services {
  Executor executor;
  DaemonLink daemon;
  Resolver resolver{executor};
  RecentLookups recent_lookups;
  Tls tls;
  std::optional<UpstreamProxy> upstream_proxy;
  SocketSource sockets;
  Timeouts timeouts;

  SharedPermit MakePermit(const Caller& caller, const char* kind, std::string object,
                          Strings addresses = {});
};

struct ServerConnection {
  std::unique_ptr<Stream> stream;
  SharedPermit permit;            // For the address that a name led to. Null if there was none.
  bool takes_whole_urls = false;  // It is the upstream proxy, and not a tunnel through that.
  bool is_kept = false;           // It has carried a request.
};

struct Session {
  Session(Services& shared, Caller from, Socket socket)
      : services(shared), caller(std::move(from)), client(std::move(socket), "the client") {}

  SharedPermit MakePermit(const char* kind, std::string object, Strings addresses = {}) {
    return services.MakePermit(caller, kind, std::move(object), std::move(addresses));
  }
  // Resets both ends, which fails whatever waits for them.
  void Cut();
  // A limit that was met becomes a denial, with its record.
  Error Reported(Error error);

  Services& services;
  Caller caller;
  Stream client;
  std::string peer;  // The address that the client believes it has reached, if it was steered.
  ServerConnection server;
  // The server checks this between transfers too, and cuts a session that has lost it.
  Guard guard;
  bool is_being_checked = false;
  // Nothing reads from the client, so the server looks whether that has gone.
  bool awaits_reply = false;
  std::function<void()> on_tick;
};

}  // namespace capfence::broker
