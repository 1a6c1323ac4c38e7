// From an HTTP request to its route's handler, and back. docs/reference/api.md describes the API.
#pragma once

#include "api/route.h"

namespace capfence {

// On the main thread.
HttpReply Dispatch(Backend& backend, const HttpRequest& request);
// For a listener that anyone may reach.
HttpReply DispatchMetrics(const Backend& backend, const HttpRequest& request);

// What the kernel knows of an agent's connection. Any thread may ask.
Peer IdentifyAgent(const Graph& graph, const cf_caller& stamp);

// The steps of Dispatch that api/urgent.h takes too. Any thread may call the first two.

Result<const Route*> FindRoute(const HttpRequest& request);
// Finds who is asking, checks the route's permission, and parses the body or the query.
struct Routed {
  const Route* route;
  Call call;
  Fields fields;
};
Result<Routed> Accept(Backend& backend, const HttpRequest& request);

HttpReply ToHttp(const Call& call, AnyReply reply);

}  // namespace capfence
