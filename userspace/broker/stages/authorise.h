// The second stage: whether the sandbox may reach a destination, and how.
#pragma once

#include "broker/session.h"
#include "broker/wire/credentials.h"

namespace capfence::broker {

// A destination that the sandbox may reach.
struct Site {
  const HostScope* host() const { return std::get_if<HostScope>(&destination); }
  // Whether the broker must see its requests: to judge them, or to put a secret in.
  bool is_inspected() const {
    return !permit->answer()->by_connect || !permit->answer()->credentials.empty();
  }

  Scope destination;
  std::string text;
  SharedPermit permit;
  bool has_tls = false;  // The broker itself speaks TLS to the server.

  // What rewrite.h keeps from one request to the next.
  std::string checked_host;
  SharedAnswer credentials_from;
  Credentials credentials;
};

// A name is judged before it is resolved, or the look-up itself could carry data out. `kind` is
// kAskConnect or kAskTunnel.
Task<Site> Authorise(Session& session, Scope destination, const char* kind,
                     Occasion occasion = Occasion::kTransfer);

}  // namespace capfence::broker
