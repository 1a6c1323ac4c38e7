// The routes under /v1. docs/api.md describes them.
#pragma once

#include <boost/json/object.hpp>
#include <span>
#include <string>
#include <string_view>

#include "api/fields.h"
#include "api/http.h"
#include "audit/log.h"
#include "controller/controller.h"

namespace capfence {

// What a route's handler works with.
struct Call {
  Controller& controller;
  const AuditLog& log;
  const Graph& graph;
  Fields fields;
  std::string subject;  // The part of the path that stands for {} in the route's.
  int peer_pid;
  std::optional<Receipt> receipt;  // If the request has an Idempotency-Key.
  std::optional<HttpReply> raw;    // A handler sets this for a reply that is not one JSON object.
};

using Reply = Result<boost::json::object>;

struct Route {
  std::string_view method;
  std::string_view path;
  Reply (*handle)(Call& call);
};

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

// Reads TERMS, which come last, and finishes the fields.
Result<Terms> FinishWithTerms(Fields& fields);

HttpReply Dispatch(Controller& controller, const AuditLog& log, const HttpRequest& request);

}  // namespace capfence
