// The third stage: from the client's first bytes, chooses whether to tunnel a connection, to end
// its TLS, or to read its plain requests. It refuses a server_name that the sandbox doesn't hold.
#pragma once

#include "broker/stages/authorise.h"

namespace capfence::broker {

// For a connection that the client takes to be open. The session may have its server already.
Task<> Route(Session& session, Site site);

// For one to an address that the sandbox holds, and that `name` has, which is a secret's host.
Task<> RouteHeldAddress(Session& session, Scope address, HostScope name);

// Tells the client of an error in whichever protocol it speaks, if that has a way.
Task<> RefuseAfterFirstBytes(Session& session, Error error);

}  // namespace capfence::broker
