#include "api/router.h"

#include <sys/utsname.h>

#include <boost/json/serialize.hpp>

#include "base/text.h"

namespace capfence {
namespace {

namespace json = boost::json;

json::object ViewOf(const Limits& limits) {
  return {{"sandboxes", limits.sandboxes},
          {"scopes", limits.scopes},
          {"sandbox_scopes", limits.scopes_per_sandbox},
          {"capability_scopes", limits.scopes_per_capability},
          {"depth", limits.depth},
          {"policy_bytes", limits.policy_bytes},
          {"policy_rules", limits.policy_rules}};
}

Reply GetStatus(Call& call) {
  CF_TRY(call.fields.Finish());
  utsname system{};
  uname(&system);
  uint64_t tasks = 0;
  for (const auto& [id, sandbox] : call.graph.sandboxes()) {
    tasks += Observe(call.controller.CountersOf(sandbox).tasks);
  }
  return json::object{{"version", CAPFENCE_VERSION},
                      {"kernel", system.release},
                      {"fence", call.graph.fence()},
                      {"epoch", call.graph.epochs().Latest().number},
                      {"sandboxes", call.graph.live_sandbox_count()},
                      {"capabilities", call.graph.live_capability_count()},
                      {"scopes", call.graph.live_scopes()},
                      {"tasks", tasks},
                      {"lost_records", call.controller.lost_records()},
                      {"pin_dir", Escape(call.controller.pin_dir())},
                      {"audit_log", Escape(call.log.path())},
                      {"limits", ViewOf(call.graph.limits())}};
}

Reply GetAudit(Call& call) {
  const auto after = ParseUnsigned(call.fields.Text("after").value_or("0"));
  const AuditQuery query{after.value_or(0), call.fields.Text("sandbox"), call.fields.Text("group")};
  CF_TRY(call.fields.Finish());
  if (!after) return Fail(Code::kBadRequest, "\"after\" must be a whole number");
  call.controller.CatchUpOnDenials();
  CF_ASSIGN(AuditPage page, call.log.Read(query));
  return json::object{
      {"records", std::move(page.records)}, {"next", page.next}, {"more", page.more}};
}

std::span<const Route> DaemonRoutes() {
  static constexpr auto kRoutes = std::to_array<Route>({
      {"GET", "/v1/status", GetStatus},
      {"GET", "/v1/audit", GetAudit},
  });
  return kRoutes;
}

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

Reply Answer(Controller& controller, const AuditLog& log, const HttpRequest& request) {
  if (request.peer_uid != 0) return Fail(Code::kForbidden, "admin.sock is only for root");
  const std::string_view target = request.target;
  const std::string_view path = target.substr(0, target.find('?'));
  const std::string_view query = target.substr(std::min(path.size() + 1, target.size()));
  std::vector<std::string> methods;
  for (const auto routes : {DaemonRoutes(), EpochRoutes(), SandboxRoutes(), CapabilityRoutes()}) {
    for (const Route& route : routes) {
      const auto subject = Match(route.path, path);
      if (subject) methods.emplace_back(route.method);
      if (!subject || route.method != request.method) continue;
      CF_ASSIGN(Fields fields, FieldsOf(request, query));
      CF_ASSIGN(std::string decoded, DecodePercents(*subject));
      // Whoever has seen a `run` end must find its sandbox gone.
      controller.DestroyEnded();
      Call call{controller,      log, controller.graph(), std::move(fields), std::move(decoded),
                request.peer_pid};
      return route.handle(call);
    }
  }
  if (methods.empty()) return Fail(Code::kNotFound, "there is no route {}", Quote(path));
  return Fail(Code::kMethodNotAllowed, "{} takes only {}", Quote(path), ListNames(methods));
}

}  // namespace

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
  const CodeTraits& traits = TraitsOf(error.code);
  json::object problem = {{"title", traits.name},
                          {"status", traits.http_status},
                          {"code", traits.name},
                          {"detail", RedactTokens(Printable(error.detail))},
                          {"retryable", traits.retryable}};
  AddFacts(problem, error.facts);
  return {traits.http_status, "application/problem+json", json::serialize(problem) + "\n"};
}

HttpReply Dispatch(Controller& controller, const AuditLog& log, const HttpRequest& request) {
  const Reply reply = Answer(controller, log, request);
  if (!reply) return ProblemOf(reply.error());
  return {200, "application/json", json::serialize(*reply) + "\n"};
}

}  // namespace capfence
