// A route joins an operation of protocol/ to its handler, its permission and its priority. Each
// file in routes/ has the handlers and the table of one noun.
#pragma once

#include "api/fields.h"
#include "api/http.h"
#include "api/listeners.h"
#include "api/rate_limiter.h"
#include "api/shape.h"
#include "audit/log.h"
#include "controller/controller.h"
#include "metrics/metrics.h"

namespace capfence {

namespace fleet {
class Fleet;
}

struct Backend {
  Controller& controller;
  const AuditLog& log;
  Metrics& metrics;
  RateLimiter rate_limiter;
  Listeners* listeners = nullptr;  // Set before the first request.
  fleet::Fleet* fleet = nullptr;   // Null if the host stands alone.
};

// What a handler works with, besides its request.
struct Call {
  Backend& backend;
  Controller& controller;
  const Graph& graph;
  Peer peer;
  Principal actor;
  std::optional<IdempotentRequest> idempotency;  // Without its `render`, which Commit adds.
};

// One of three: a JSON object, another kind of reply, or an object that has to wait for other
// hosts.
struct AnyReply {
  using Send = std::function<void(Result<boost::json::object>)>;

  boost::json::object object;
  std::optional<HttpReply> raw;
  std::function<void(Send)> later;
};

template <typename T>
struct TypedReply : AnyReply {
  TypedReply() = default;
  // NOLINTBEGIN(google-explicit-constructor): a handler returns either.
  TypedReply(const T& reply) : AnyReply{protocol::ToJson(reply)} {}
  TypedReply(AnyReply reply) : AnyReply(std::move(reply)) {}
  // NOLINTEND(google-explicit-constructor)
};
template <typename T>
using Reply = Result<TypedReply<T>>;

// Gives the reply to a change. It must give the same before and after the change is applied, since
// the reply to an Idempotency-Key is stored with the change itself.
using Render = std::function<boost::json::object(const Change&)>;
using Committing = std::function<Result<Change>(const Requester&)>;

// Every handler that commits does so through this.
Result<AnyReply> CommitAndRender(const Call& call, const Committing& commit, const Render& render);
template <typename Renderer, typename T = std::invoke_result_t<Renderer, const Change&>>
Reply<T> Commit(const Call& call, Renderer render, const Committing& commit) {
  return CommitAndRender(call, commit,
                         [&](const Change& change) { return protocol::ToJson(render(change)); });
}
// The same, for a planned change that needs no service.
template <typename Renderer>
auto CommitPlan(const Call& call, Renderer render, Change plan) {
  return Commit(call, render, [&](const Requester& by) {
    return call.controller.committer.Commit(std::move(plan), by.idempotency);
  });
}
// Adds the processes that the change has paused, if there are any.
boost::json::object WithPaused(boost::json::object reply, const Change& change);

// What the handler of a revoke, a suspend or a destroy gives. The router makes the commit.
template <typename T>
struct Restricting {
  RestrictionRequest request;
  std::function<T(const Change&)> render;
};

struct Route {
  std::string_view method, path, id, summary, streamed_schema;
  Shape (*request_shape)();
  Shape (*reply_shape)();
  Action permission;  // The router checks it. A service checks it again, against its target.
  bool changes;       // It takes an Idempotency-Key.
  // A route has one of these two. With the second it is urgent.
  std::function<Result<AnyReply>(const Call&, Fields&)> handle;
  std::function<Result<Restricting<boost::json::object>>(Fields&)> restrict;
};

template <typename Request, typename T>
Route RouteOf(const protocol::Operation<Request, T>& op, Action permission, bool changes) {
  return {op.method,        op.path,    op.id,      op.summary, op.streamed_schema,
          ShapeOf<Request>, ShapeOf<T>, permission, changes};
}

// These three make the rows of a table. A query makes no commit, a command may, and an urgent
// command goes ahead of every other request.
template <typename Request, typename T>
Route Query(const protocol::Operation<Request, T>& op, Action permission,
            Reply<T> (*handler)(const Call&, const Request&), bool changes = false) {
  Route route = RouteOf(op, permission, changes);
  route.handle = [handler](const Call& call, Fields& fields) -> Result<AnyReply> {
    CF_ASSIGN(const Request request, fields.Read<Request>());
    return handler(call, request);
  };
  return route;
}

template <typename Request, typename T>
Route Command(const protocol::Operation<Request, T>& op, Action permission,
              Reply<T> (*handler)(const Call&, const Request&)) {
  return Query(op, permission, handler, true);
}

template <typename Request, typename T>
Route UrgentCommand(const protocol::Operation<Request, T>& op, Action permission,
                    Result<Restricting<T>> (*handler)(const Request&)) {
  Route route = RouteOf(op, permission, true);
  route.restrict = [handler](Fields& fields) -> Result<Restricting<boost::json::object>> {
    CF_ASSIGN(const Request request, fields.Read<Request>());
    CF_ASSIGN(Restricting<T> typed, handler(request));
    return {{std::move(typed.request), [render = std::move(typed.render)](const Change& change) {
               return protocol::ToJson(render(change));
             }}};
  };
  return route;
}

using Routes = std::vector<Route>;
Routes StatusRoutes(), AuditRoutes(), KeyRoutes(), PolicyRoutes(), DiffRoutes(), SandboxRoutes(),
    LaunchRoutes(), VsockRoutes(), TapRoutes(), ContainerRoutes(), CapabilityRoutes(),
    RequestRoutes(), SecretRoutes(), FleetRoutes();
const Routes& AllRoutes();

}  // namespace capfence
