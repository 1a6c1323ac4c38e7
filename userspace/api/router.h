// The routes under /v1. docs/api.md describes them.
#pragma once

#include <boost/json/object.hpp>
#include <span>
#include <string>
#include <string_view>

#include "api/fields.h"
#include "api/http.h"
#include "api/listeners.h"
#include "api/rate_limiter.h"
#include "audit/log.h"
#include "controller/controller.h"
#include "metrics/metrics.h"

namespace capfence {

namespace fleet {
class Fleet;
}

using Reply = Result<boost::json::object>;

struct Backend {
  Controller& controller;
  const AuditLog& log;
  Metrics& metrics;
  RateLimiter rate_limiter;
  Listeners* listeners = nullptr;  // Set once the loop runs.
  fleet::Fleet* fleet = nullptr;   // The same, unless the host stands alone.
};

// What a route's handler works with.
struct Call {
  Controller& controller;
  const AuditLog& log;
  const Metrics& metrics;
  const Graph& graph;
  Listeners* listeners;
  fleet::Fleet* fleet;
  Fields fields;
  std::string subject;  // The part of the path that stands for {} in the route's.
  Peer peer;
  Caller caller;
  std::optional<IdempotencyRecord> receipt;  // If the request has an Idempotency-Key.
  std::optional<HttpReply> raw;  // A handler sets this for a reply that is not one JSON object.
  // Or this, for one that has to wait for other hosts.
  std::function<void(std::function<void(Reply)>)> later;
  // If it has made a commit: by that, or held by a sandbox that it destroyed.
  std::optional<std::vector<CapabilityId>> revoked;
};

// An agent's route must keep to what `call.caller` reaches.
enum class Audience : uint8_t { kOperator, kAgentsToo };

// What a route ends, and so what other hosts must have ended before it replies.
enum class Ends : uint8_t { kNothing, kItsSubject, kSandboxes };

struct Route {
  std::string_view method;
  std::string_view path;
  Reply (*handle)(Call& call);
  Audience audience = Audience::kOperator;
  Ends ends = Ends::kNothing;
  // For a route that takes access away: the same request, to be made ahead of all others.
  Result<UrgentRequest> (*as_urgent)(Fields& fields, const std::string& subject) = nullptr;
};

struct Routed {
  const Route* route;
  Fields fields;
  std::string subject;
  std::optional<IdempotencyRecord> receipt;  // With no reply yet.
};
// All that can be said of a request without a look at the state.
Result<Routed> FindRoute(const HttpRequest& request);
bool MayBeUrgent(const HttpRequest& request);

// The reply to a change, with the processes that it has paused if there are any.
boost::json::object WithPaused(boost::json::object reply, const Change& change);
// On the main thread, for a commit that was made ahead of it.
HttpReply FinishUrgent(Backend& backend, const HttpRequest& request, const UrgentCommit& commit,
                       const boost::json::object& reply);
HttpReply ReplyOf(const boost::json::object& reply);

// Every route that commits does so through this. `render` must give the same before and after the
// change is applied, since a receipt is stored with the change itself.
using Render = std::function<boost::json::object(const Change&)>;
Reply Commit(Call& call, const Render& render, const std::function<Result<Change>()>& action);

std::span<const Route> DaemonRoutes();
std::span<const Route> AuditRoutes();
std::span<const Route> OpenApiRoutes();
std::span<const Route> EpochRoutes();
std::span<const Route> SandboxRoutes();
std::span<const Route> CapabilityRoutes();
std::span<const Route> FleetRoutes();

// Reads TERMS, which come last, and finishes the fields.
Result<Terms> FinishWithTerms(Fields& fields);

// What the kernel knows of an agent's connection. Any thread may ask.
Peer IdentifyAgent(const Graph& graph, const cf_caller& stamp);

HttpReply Dispatch(Backend& backend, const HttpRequest& request);
// For a listener that anyone may reach.
HttpReply DispatchMetrics(const Backend& backend, const HttpRequest& request);

}  // namespace capfence
