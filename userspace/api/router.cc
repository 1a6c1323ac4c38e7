#include "api/router.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include <ranges>

#include "api/routes/fleet.h"
#include "base/encoding.h"
#include "base/problem.h"
#include "base/text.h"

namespace capfence {
namespace {

namespace json = boost::json;

// The subject, if `path` has the shape of `pattern`.
std::optional<std::string_view> Match(std::string_view pattern, std::string_view path) {
  const size_t hole = pattern.find("{}");
  if (hole == std::string_view::npos) return path == pattern ? std::optional("") : std::nullopt;
  const std::string_view suffix = pattern.substr(hole + 2);
  if (path.size() <= hole + suffix.size() || !path.starts_with(pattern.substr(0, hole)) ||
      !path.ends_with(suffix)) {
    return std::nullopt;
  }
  const std::string_view subject = path.substr(hole, path.size() - hole - suffix.size());
  return subject.find('/') == std::string_view::npos ? std::optional(subject) : std::nullopt;
}

Result<Fields> FieldsOf(const HttpRequest& request, std::string_view query) {
  const bool in_body = request.method == "POST";
  if (!(in_body ? query : std::string_view(request.body)).empty()) {
    return Fail(Code::kBadRequest, "{} takes no {}", request.method, in_body ? "query" : "body");
  }
  return in_body ? Fields::FromBody(request.body) : Fields::FromQuery(query);
}

// Each sandbox has keys of its own. No header can hold a line end.
std::string ReceiptKeyOf(const HttpRequest& request) {
  if (!request.idempotency_key) return "";
  return request.peer.is_agent
             ? fmt::format("{}\n{}", request.peer.sandbox, *request.idempotency_key)
             : *request.idempotency_key;
}

Result<std::optional<IdempotencyRecord>> ReceiptFor(const HttpRequest& request) {
  constexpr size_t kLongestKey = 255;
  if (!request.idempotency_key || request.method == "GET") return std::nullopt;
  if (request.idempotency_key->empty() || request.idempotency_key->size() > kLongestKey) {
    return Fail(Code::kBadRequest, "an Idempotency-Key has 1 to {} characters", kLongestKey);
  }
  return IdempotencyRecord{
      ReceiptKeyOf(request),
      Sha256(fmt::format("{} {}\n{}", request.method, request.target, request.body))};
}

// The same key with another request is a mistake, which neither reply would show.
Reply Perform(const Route& route, Call& call, RateLimiter& rate_limiter) {
  if (!call.receipt) return route.handle(call);
  CF_ASSIGN(const std::optional<IdempotencyRecord> earlier,
            call.controller.FindIdempotencyRecord(call.receipt->key));
  if (!earlier && call.caller != nullptr)
    CF_TRY(rate_limiter.CheckIdempotencyQuota(call.peer, BootNow()));
  if (!earlier) return route.handle(call);
  if (earlier->request != call.receipt->request) {
    return Fail(Code::kKeyReused, "this Idempotency-Key was used for a different request");
  }
  json::error_code error;
  json::value reply = json::parse(earlier->reply, error);
  if (!reply.is_object()) return Fail(Code::kSystem, "the stored reply for this key is damaged");
  return std::move(reply.get_object());
}

HttpReply Whole(const std::string& object) { return {200, "application/json", object + "\n"}; }

HttpReply Postponed(Call& call) {
  return {.later = [&controller = call.controller, receipt = call.receipt,
                    later = std::move(call.later)](const std::function<void(HttpReply)>& send) {
    later([&controller, receipt, send](const Reply& reply) {
      if (!reply) return send(ProblemOf(reply.error()));
      const std::string text = json::serialize(*reply);
      if (receipt) controller.KeepIdempotencyRecord({receipt->key, receipt->request, text});
      send(Whole(text));
    });
  }};
}

Result<Caller> CallerOf(const Graph& graph, const Peer& peer) {
  if (!peer.is_agent) {
    if (peer.uid == 0) return nullptr;
    return Fail(Code::kForbidden, "admin.sock is only for root");
  }
  if (peer.sandbox == 0) {
    return Fail(Code::kForbidden, "agent.sock is only for tasks in a sandbox: use admin.sock");
  }
  const auto sandbox = graph.sandboxes().find(peer.sandbox);
  if (sandbox != graph.sandboxes().end() && !sandbox->second.destroyed()) return &sandbox->second;
  return Fail(Code::kForbidden, "the caller's sandbox has been destroyed");
}

auto AllRoutes() {
  return std::array{DaemonRoutes(),  AuditRoutes(),      OpenApiRoutes(), EpochRoutes(),
                    SandboxRoutes(), CapabilityRoutes(), FleetRoutes()};
}

Call MakeCall(Backend& backend, Routed routed, const Peer& peer, Caller caller) {
  return {backend.controller,
          backend.log,
          backend.metrics,
          backend.controller.graph(),
          backend.listeners,
          backend.fleet,
          std::move(routed.fields),
          std::move(routed.subject),
          peer,
          caller,
          std::move(routed.receipt)};
}

Result<HttpReply> Answer(Backend& backend, const HttpRequest& request) {
  CF_ASSIGN(const Caller caller, CallerOf(backend.controller.graph(), request.peer));
  CF_ASSIGN(Routed routed, FindRoute(request));
  const Route& route = *routed.route;
  Call call = MakeCall(backend, std::move(routed), request.peer, caller);
  CF_ASSIGN(const json::object reply, Perform(route, call, backend.rate_limiter));
  if (call.raw) return std::move(*call.raw);
  AwaitOtherHosts(call, route.ends, reply);
  return call.later ? Postponed(call) : ReplyOf(reply);
}

}  // namespace

Result<Routed> FindRoute(const HttpRequest& request) {
  constexpr size_t kLongestListOfAgent = 128;
  const std::string_view target = request.target;
  const std::string_view path = target.substr(0, target.find('?'));
  const std::string_view query = target.substr(std::min(path.size() + 1, target.size()));
  std::vector<std::string> methods;
  for (const auto routes : AllRoutes()) {
    for (const Route& route : routes) {
      const auto subject = Match(route.path, path);
      if (subject) methods.emplace_back(route.method);
      if (!subject || route.method != request.method) continue;
      if (request.peer.is_agent && route.audience != Audience::kAgentsToo) {
        return Fail(Code::kForbidden, "only the operator can do this, from outside any sandbox");
      }
      CF_ASSIGN(Fields fields, FieldsOf(request, query));
      if (request.peer.is_agent) fields.LimitLists(kLongestListOfAgent);
      CF_ASSIGN(std::string decoded, DecodePercents(*subject));
      CF_ASSIGN(std::optional<IdempotencyRecord> receipt, ReceiptFor(request));
      return Routed{&route, std::move(fields), std::move(decoded), std::move(receipt)};
    }
  }
  if (methods.empty()) return Fail(Code::kNotFound, "there is no route {}", Quote(path));
  return Fail(Code::kMethodNotAllowed, "{} takes only {}", Quote(path), ListNames(methods));
}

bool MayBeUrgent(const HttpRequest& request) {
  return std::ranges::any_of(AllRoutes() | std::views::join, [&](const Route& route) {
    return route.as_urgent != nullptr && route.method == request.method &&
           Match(route.path, request.target);
  });
}

HttpReply ReplyOf(const json::object& reply) { return Whole(json::serialize(reply)); }

json::object WithPaused(json::object reply, const Change& change) {
  json::array paused;
  for (const PausedProcess& process : change.paused) {
    paused.push_back(json::object{{"pid", process.pid}, {"sandbox", process.sandbox}});
  }
  if (!paused.empty()) reply["paused"] = std::move(paused);
  return reply;
}

HttpReply FinishUrgent(Backend& backend, const HttpRequest& request, const UrgentCommit& commit,
                       const json::object& reply) {
  const auto known = backend.controller.graph().sandboxes().find(request.peer.sandbox);
  const Sandbox ended;
  const Caller agent =
      known != backend.controller.graph().sandboxes().end() ? &known->second : &ended;
  Routed routed = FindRoute(request).value();
  const Ends ends = routed.route->ends;
  Call call =
      MakeCall(backend, std::move(routed), request.peer, request.peer.is_agent ? agent : nullptr);
  if (call.receipt && !commit.change.paused.empty()) {
    backend.controller.KeepIdempotencyRecord(
        {call.receipt->key, call.receipt->request, json::serialize(reply)});
  }
  call.revoked = commit.ended;
  AwaitOtherHosts(call, ends, reply);
  return call.later ? Postponed(call) : ReplyOf(reply);
}

Reply Commit(Call& call, const Render& render, const std::function<Result<Change>()>& action) {
  json::object reply;
  const auto keep = [&](const Change& change) {
    return json::serialize(reply = WithPaused(render(change), change));
  };
  CF_ASSIGN(Change change, call.receipt
                               ? call.controller.WithIdempotencyRecord(*call.receipt, keep, action)
                               : action());
  if (!call.receipt) reply = WithPaused(render(change), change);
  call.revoked = std::move(change.revoked);
  for (const Sandbox& sandbox : change.sandboxes) {
    if (call.fleet == nullptr || !sandbox.destroyed()) break;
    for (const Capability* held : call.graph.HeldBy(sandbox.id)) call.revoked->push_back(held->id);
  }
  return reply;
}

Result<Terms> FinishWithTerms(Fields& fields) {
  Terms terms{.except = fields.Texts("except"), .delegable = fields.Flag("delegable", true)};
  const std::optional<std::string> ttl = fields.Text("ttl");
  CF_TRY(fields.Finish());
  if (ttl) {
    CF_ASSIGN(terms.ttl, ParseDuration(*ttl));
  }
  return terms;
}

HttpReply ProblemOf(const Error& error) {
  return {TraitsOf(error.code).http_status, "application/problem+json", ProblemText(error)};
}

Peer IdentifyAgent(const Graph& graph, const cf_caller& stamp) {
  const std::lock_guard lock(graph.mutex());
  const auto sandbox = graph.sandboxes().find(stamp.sandbox_id);
  return {.is_agent = true,
          .sandbox = stamp.sandbox_id,
          .family = sandbox != graph.sandboxes().end() ? RootOf(graph, sandbox->second).id
                                                       : stamp.sandbox_id,
          .filter_epoch = stamp.filter_epoch};
}

HttpReply Dispatch(Backend& backend, const HttpRequest& request) {
  backend.controller.CatchUp(ReceiptKeyOf(request));
  // Whoever has seen a `run` end must find its sandbox gone.
  backend.controller.DestroyEnded();
  const bool paced = request.peer.sandbox != 0;
  const BootTime start = BootNow();
  if (const Result<> admitted =
          paced ? backend.rate_limiter.CheckRate(request.peer, start) : Result<>();
      !admitted) {
    backend.metrics.CountRateLimited();
    return ProblemOf(admitted.error());
  }
  Result<HttpReply> reply = Answer(backend, request);
  // The reply to a change is about as long as what that leaves in the log and in the store.
  const size_t kept = reply && request.method != "GET" ? reply->body.size() : 0;
  if (paced) backend.rate_limiter.Charge(request, start, BootNow(), kept);
  if (reply) return std::move(*reply);
  return RetryAfterBinding(backend, request, reply.error()).value_or(ProblemOf(reply.error()));
}

HttpReply DispatchMetrics(const Backend& backend, const HttpRequest& request) {
  if (request.method != "GET" || request.target != "/metrics") {
    return ProblemOf({Code::kNotFound, "this listener serves only GET /metrics"});
  }
  backend.controller.CatchUp();
  return {200, std::string(Metrics::kContentType), backend.metrics.Render(backend.controller)};
}

}  // namespace capfence
