#include "controller/denials/check.h"

#include <filesystem>

#include "base/deadline.h"
#include "base/paths.h"
#include "base/text.h"
#include "controller/denials/special_files.h"
#include "graph/family.h"
#include "graph/grants.h"
#include "kernel/addresses.h"
#include "policy/destination.h"
#include "policy/scope_text.h"

namespace capfence {
namespace {

Result<Scope> ParseObject(Class cls, const std::optional<std::string>& text) {
  if (TakesScope(cls) != text.has_value()) {
    return Fail(Code::kBadScope, "{} takes {} object", NameOf(cls), text ? "no" : "an");
  }
  if (!text) return WholeScope{};
  if (TraitsOf(cls).networks) {
    CF_ASSIGN(Scope destination, ParseDestination(cls, *text));
    return WithLoopbackForLocalhost(std::move(destination)).front();
  }
  if (TraitsOf(cls).requests) {
    Result<HttpScope> request = ParseHttpRequest(text->substr(0, text->find('?')));
    if (request) return std::move(*request);
    return Fail(Code::kBadScope, "bad request {}: {}", Quote(*text), request.error().detail);
  }
  CF_ASSIGN(auto scopes, ParseScopes(cls, {*text}, Use::kAllow, FollowLinkInTime));
  const auto* name = std::get_if<AbstractScope>(&scopes.front());
  if (name != nullptr && name->any) return Fail(Code::kBadScope, "@* is not one socket");
  if (scopes.front() == Scope(SecretScope{})) return Fail(Code::kBadScope, "* is not one secret");
  return std::move(scopes.front());
}

// Each symlink that opening `path` goes through, in turn.
Result<std::vector<PathScope>> LinksOn(const std::string& path) {
  CF_ASSIGN(const std::vector<std::string> spellings, SpellingsOf(path, FollowLink));
  std::vector<PathScope> links;
  for (const std::string& spelling : std::span(spellings).first(spellings.size() - 1)) {
    std::filesystem::path link;
    std::error_code absent;
    for (const auto& name : std::filesystem::path(spelling)) {
      link /= name;
      if (is_symlink(link, absent)) break;
    }
    links.push_back({link});
  }
  return links;
}

Result<std::optional<Prediction>> CheckLinks(const Graph& graph, const Sandbox& sandbox, Class cls,
                                             const std::string& text) {
  CF_ASSIGN(const Scope written, ParseScope(cls, text, Use::kAllow));
  const std::string& path = std::get<PathScope>(written).path;
  CF_ASSIGN(const auto links,
            WithDeadline("resolve " + Quote(path), [path] { return LinksOn(path); }));
  for (const PathScope& link : links) {
    for (const Class needed : {cls == Class::kFsExec ? Class::kFsRead : cls, cls}) {
      if (const auto denial = JudgeLink(graph, sandbox, needed, link, BootNow()))
        return Prediction{link, *denial};
    }
  }
  return std::nullopt;
}

// For an access that takes two classes or objects: the first denial wins.
Prediction Both(Prediction first, const Prediction& second) {
  if (second.verdict.allowed()) return first;
  if (first.verdict.allowed()) return second;
  first.verdict.grantable = first.verdict.grantable && second.verdict.grantable;
  return first;
}

Prediction Predict(const Graph& graph, const Sandbox& sandbox, Class cls, const Scope& object,
                   bool by_name = false) {
  return {object, Judge(graph, sandbox, cls, object, by_name, BootNow())};
}

Result<Prediction> PredictForPath(const State& state, const Kernel& kernel, const Sandbox& sandbox,
                                  Class cls, const PathScope& object) {
  CF_ASSIGN(const FileTreatment file, TreatmentOf(state, kernel, sandbox, cls, object.path));
  Prediction forbidden{object, {cls, CF_ISOLATION}};
  if (file.treatment == CF_FREE) return Prediction{object, {cls}};
  if (file.treatment == CF_FORBIDDEN) return forbidden;
  const bool by_name = file.treatment == CF_BY_NAME;
  Prediction prediction = Predict(state.graph, sandbox, cls, object, by_name);
  if (cls == Class::kFsExec)  // A program must be readable too.
    return Both(prediction, Predict(state.graph, sandbox, Class::kFsRead, object, by_name));
  if (cls == Class::kFsWrite && file.set_id) return Both(prediction, forbidden);
  if (cls != Class::kUnixConnect && file.tun && sandbox.taps.empty())
    return Both(prediction, Predict(state.graph, sandbox, Class::kNetRaw, WholeScope{}));
  return prediction;
}

// It answers for TCP, and for a socket that takes IPv4 traffic if it is bound to [::].
Prediction PredictForEndpoint(const State& state, const Sandbox& sandbox, Class cls,
                              NetScope object) {
  const cf_endpoint endpoint = EndpointOf(object);
  const bool has_proxy = state.listeners.proxy_is_open || RootOf(state.graph, sandbox).network != 0;
  if ((sandbox.network != 0 && cf_is_local(&endpoint)) ||
      (cls == Class::kNetBind && RootOf(state.graph, sandbox).network != 0 &&
       cf_is_random_port(&endpoint)) ||
      (cls == Class::kNetConnect && has_proxy &&
       cf_is_proxy(&endpoint, state.mirror.config().proxy_port))) {
    return {object, {cls}};
  }
  Prediction prediction = Predict(state.graph, sandbox, cls, object);
  if (cls != Class::kNetBind || !object.ipv6 || !cf_is_unspecified(&endpoint)) return prediction;
  object.ipv6 = false;
  object.prefix = 32;
  return Both(prediction, Predict(state.graph, sandbox, cls, object));
}

}  // namespace

Result<Prediction> PredictVerdict(const State& state, const Kernel& kernel, const Sandbox& sandbox,
                                  Class cls, const std::optional<std::string>& text) {
  CF_ASSIGN(const Scope object, ParseObject(cls, text));
  if (const auto* endpoint = std::get_if<NetScope>(&object))
    return PredictForEndpoint(state, sandbox, cls, *endpoint);
  if (const auto* host = std::get_if<HostScope>(&object))
    return Prediction{object, JudgeHost(state.graph, sandbox, *host, BootNow())};
  if (const auto* request = std::get_if<HttpScope>(&object))
    return Prediction{object, JudgeRequest(state.graph, sandbox, *request, BootNow())};
  const auto* place = std::get_if<PathScope>(&object);
  if (place == nullptr) return Predict(state.graph, sandbox, cls, object);
  if (place->prefix) return Fail(Code::kBadScope, "{} is not one file", Quote(*text));
  if (cls != Class::kUnixConnect) {
    CF_ASSIGN(const std::optional<Prediction> hidden, CheckLinks(state.graph, sandbox, cls, *text));
    if (hidden) return *hidden;
  }
  return PredictForPath(state, kernel, sandbox, cls, *place);
}

}  // namespace capfence
