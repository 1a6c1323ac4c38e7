#include "api/router.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "api/routes/fleet.h"
#include "base/encoding.h"
#include "base/problem.h"
#include "base/text.h"
#include "protocol/secrets.h"

namespace capfence {
namespace {

namespace json = boost::json;

std::string_view PathOf(const HttpRequest& request) {
  return std::string_view(request.target).substr(0, request.target.find('?'));
}

// What stands for the {field} of `pattern`, if `path` has its form.
std::optional<std::string_view> Match(std::string_view pattern, std::string_view path) {
  const size_t hole = pattern.find('{');
  if (hole == std::string_view::npos) return path == pattern ? std::optional("") : std::nullopt;
  const std::string_view suffix = pattern.substr(pattern.find('}') + 1);
  if (path.size() <= hole + suffix.size() || !path.starts_with(pattern.substr(0, hole)) ||
      !path.ends_with(suffix)) {
    return std::nullopt;
  }
  const std::string_view value = path.substr(hole, path.size() - hole - suffix.size());
  return value.find('/') == std::string_view::npos ? std::optional(value) : std::nullopt;
}

Result<Fields> FieldsOf(const Route& route, const HttpRequest& request) {
  constexpr size_t kLongestListOfAgent = 128;
  constexpr size_t kLongestListOfUser = 4096;  // A tree has up to half as many protected paths.
  const std::string_view path = PathOf(request);
  const std::string_view query =
      std::string_view(request.target).substr(std::min(path.size() + 1, request.target.size()));
  const bool in_body = request.method == "POST";
  if (!(in_body ? query : std::string_view(request.body)).empty()) {
    return Fail(Code::kBadRequest, "{} takes no {}", request.method, in_body ? "query" : "body");
  }
  CF_ASSIGN(Fields fields, in_body ? Fields::FromBody(request.body) : Fields::FromQuery(query));
  if (request.peer.is_agent)
    fields.LimitLists(request.peer.user ? kLongestListOfUser : kLongestListOfAgent);
  CF_ASSIGN(std::string in_path, DecodePercents(*Match(route.path, path)));
  fields.SetPathField(protocol::PathField(route.path), std::move(in_path));
  return fields;
}

Result<Principal> PrincipalOf(const Graph& graph, const Peer& peer) {
  if (!peer.is_agent && peer.uid == 0) return Principal::Operator();
  if (!peer.is_agent) return Fail(Code::kForbidden, "admin.sock is only for root");
  if (peer.user && peer.user->refusal) return Failure(*peer.user->refusal);
  if (peer.user) return Principal::User(peer.uid, peer.user->account);
  if (peer.sandbox == 0) {
    return Fail(Code::kForbidden,
                "agent.sock is only for tasks in a sandbox, and for users: use admin.sock");
  }
  const std::lock_guard lock(graph.mutex());
  if (const Sandbox* sandbox = graph.LiveSandbox(peer.sandbox)) return Principal::Agent(*sandbox);
  return Fail(Code::kForbidden, "the caller's sandbox has been destroyed");
}

// Each sandbox and each user has keys of its own. No header can hold a line end.
std::string IdempotencyKeyOf(const HttpRequest& request) {
  if (!request.idempotency_key) return "";
  return request.peer.is_agent
             ? fmt::format("{}\n{}", request.peer.Caller(), *request.idempotency_key)
             : *request.idempotency_key;
}

Result<std::optional<IdempotentRequest>> IdempotencyOf(const HttpRequest& request,
                                                       const Vault& vault) {
  constexpr size_t kLongestKey = 255;
  if (!request.idempotency_key || request.method == "GET") return std::nullopt;
  if (request.idempotency_key->empty() || request.idempotency_key->size() > kLongestKey) {
    return Fail(Code::kBadRequest, "an Idempotency-Key has 1 to {} characters", kLongestKey);
  }
  const std::string whole = fmt::format("{} {}\n{}", request.method, request.target, request.body);
  // The digest is stored, and a plain one would let a copy of the store test guesses at a value.
  const bool has_secret = request.target.starts_with(protocol::kAddSecret.path);
  return IdempotentRequest{IdempotencyKeyOf(request),
                           has_secret ? vault.Fingerprint(whole) : Sha256(whole)};
}

// The same key with another request is a mistake, which neither reply would show.
Result<std::optional<json::object>> FindEarlierReply(const Call& call) {
  if (!call.idempotency) return std::nullopt;
  CF_ASSIGN(const auto earlier, call.controller.idempotency.Find(call.idempotency->key));
  if (!earlier) {
    if (call.peer.is_agent)
      CF_TRY(call.backend.rate_limiter.CheckIdempotencyQuota(call.peer, BootNow()));
    return std::nullopt;
  }
  if (earlier->request != call.idempotency->digest) {
    return Fail(Code::kKeyReused, "this Idempotency-Key was used for a different request");
  }
  json::error_code error;
  json::value reply = json::parse(earlier->reply, error);
  if (!reply.is_object()) return Fail(Code::kSystem, "the stored reply for this key is damaged");
  return std::move(reply.get_object());
}

// For a restriction that could not go ahead of the others. A repeat too waits for other hosts.
Result<AnyReply> Restrict(const Call& call, const Restricting<json::object>& restricting,
                          std::optional<json::object> earlier) {
  const RestrictionRequest& request = restricting.request;
  if (!earlier && IsKnownOnlyToFleet(call, request)) {
    earlier = restricting.render({ChangeKind::kRevoke, call.actor, call.graph.fence()});
  }
  if (earlier) return AwaitOtherHosts(call, request, std::nullopt, std::move(*earlier));
  std::vector<CapabilityId> ended;
  const auto commit = [&](const Requester& by) {
    Result<Change> change = call.controller.restrictions.Commit(by, request);
    if (change) ended = EndedBy(call.graph, *change);
    return change;
  };
  CF_ASSIGN(AnyReply reply, CommitAndRender(call, commit, restricting.render));
  return AwaitOtherHosts(call, request, ended, std::move(reply.object));
}

Result<HttpReply> Serve(Backend& backend, const HttpRequest& request) {
  CF_ASSIGN(Routed routed, Accept(backend, request));
  auto& [route, call, fields] = routed;
  CF_ASSIGN(std::optional<json::object> earlier, FindEarlierReply(call));
  if (route->restrict) {
    CF_ASSIGN(const auto restricting, route->restrict(fields));
    CF_ASSIGN(AnyReply reply, Restrict(call, restricting, std::move(earlier)));
    return ToHttp(call, std::move(reply));
  }
  CF_ASSIGN(AnyReply reply, earlier ? AnyReply{std::move(*earlier)} : route->handle(call, fields));
  return ToHttp(call, std::move(reply));
}

}  // namespace

Result<const Route*> FindRoute(const HttpRequest& request) {
  const std::string_view path = PathOf(request);
  std::vector<std::string> methods;
  for (const Route& route : AllRoutes()) {
    if (!Match(route.path, path)) continue;
    if (route.method == request.method) return &route;
    methods.emplace_back(route.method);
  }
  if (methods.empty()) return Fail(Code::kNotFound, "there is no route {}", Quote(path));
  return Fail(Code::kMethodNotAllowed, "{} takes only {}", Quote(path), ListNames(methods));
}

Result<Routed> Accept(Backend& backend, const HttpRequest& request) {
  const Graph& graph = backend.controller.state.graph;
  CF_ASSIGN(Principal actor, PrincipalOf(graph, request.peer));
  CF_TRY(Authorize(actor, Action::kUseApi, ActionTarget::Any()));
  CF_ASSIGN(const Route* route, FindRoute(request));
  CF_TRY(Authorize(actor, route->permission, ActionTarget::Any()));
  CF_ASSIGN(Fields fields, FieldsOf(*route, request));
  CF_ASSIGN(auto idempotency, IdempotencyOf(request, backend.controller.state.vault));
  return Routed{
      route,
      {backend, backend.controller, graph, request.peer, std::move(actor), std::move(idempotency)},
      std::move(fields)};
}

HttpReply ToHttp(const Call& call, AnyReply reply) {
  if (reply.raw) return std::move(*reply.raw);
  if (!reply.later) return {200, "application/json", json::serialize(reply.object) + "\n"};
  return {.later = [call, later = std::move(reply.later)](const SendReply& send) {
    later([call, send](const Result<json::object>& object) {
      if (!object) return send(ProblemOf(object.error()));
      if (call.idempotency)
        call.controller.idempotency.Keep(call.idempotency->RecordOf(json::serialize(*object)));
      send(ToHttp(call, {*object}));
    });
  }};
}

HttpReply ProblemOf(const Error& error) {
  return {TraitsOf(error.code).http_status, "application/problem+json", ProblemText(error)};
}

Peer IdentifyAgent(const Graph& graph, const cf_caller& stamp) {
  const std::lock_guard lock(graph.mutex());
  const Sandbox* sandbox = graph.KnownSandbox(stamp.sandbox_id);
  return {.is_agent = true,
          .sandbox = stamp.sandbox_id,
          .family = sandbox != nullptr ? RootOf(graph, *sandbox).id : stamp.sandbox_id,
          .filter_epoch = stamp.filter_epoch};
}

HttpReply Dispatch(Backend& backend, const HttpRequest& request) {
  backend.controller.committer.CatchUp(IdempotencyKeyOf(request));
  // Whoever has seen a `run` end must find its sandbox gone.
  backend.controller.sandboxes.DestroyEnded();
  const bool rate_limited = request.peer.Caller() != 0;
  const BootTime start = BootNow();
  const Result<> in_time =
      rate_limited ? backend.rate_limiter.CheckRate(request.peer, start) : Result<>();
  if (!in_time) {
    backend.metrics.CountRateLimited();
    return ProblemOf(in_time.error());
  }
  Result<HttpReply> reply = Serve(backend, request);
  // The reply to a change is about as long as what that leaves in the log and in the store.
  const size_t kept = reply && request.method != "GET" ? reply->body.size() : 0;
  if (rate_limited) backend.rate_limiter.Charge(request, start, BootNow(), kept);
  if (reply) return std::move(*reply);
  if (!AwaitsBinding(reply.error())) return ProblemOf(reply.error());
  return RetryAfterBinding(backend, reply.error(),
                           [&backend, request] { return Dispatch(backend, request); });
}

HttpReply DispatchMetrics(const Backend& backend, const HttpRequest& request) {
  if (request.method != "GET" || request.target != "/metrics") {
    return ProblemOf({Code::kNotFound, "this listener serves only GET /metrics"});
  }
  backend.controller.committer.CatchUp();
  return {200, std::string(Metrics::kContentType), backend.metrics.Render(backend.controller)};
}

}  // namespace capfence
