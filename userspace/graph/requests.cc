#include "graph/requests.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include <fmt/ranges.h>

#include "base/text.h"
#include "graph/authorize.h"
#include "graph/family.h"
#include "graph/users.h"

namespace capfence {
namespace {

Result<> CheckReason(std::string_view text) {
  if (text.size() <= kMostReasonBytes) return {};
  return Fail(Code::kLimit, "a reason has at most {} bytes, not {}", kMostReasonBytes, text.size());
}

bool IsPending(const AccessRequest* request) { return request->state == RequestState::kPending; }

size_t CountPending(const Graph& graph, SandboxId sandbox) {
  return std::ranges::count_if(graph.RequestsOf(sandbox), IsPending);
}

std::vector<const Capability*> LiveCapabilities(const Graph& graph, const AccessRequest& request,
                                                BootTime now) {
  std::vector<const Capability*> live = graph.HeldBy(request.sandbox);
  std::erase_if(live, [&](const Capability* held) {
    return held->cls != request.cls || CapabilityReason(*held, graph.lease(), now) != CF_ALLOWED;
  });
  return live;
}

// A device needs a grant of its very name, which a wider one is not.
bool MayBeDevice(const Scope& scope) {
  const auto* place = std::get_if<PathScope>(&scope);
  return place != nullptr && IsWithin(place->path, "/dev");
}

bool IsHeld(const std::vector<const Capability*>& live, const Scope& scope) {
  return !MayBeDevice(scope) && std::ranges::any_of(live, [&](const Capability* held) {
    return Covers(held->scopes, {{scope}});
  });
}

// Exceptions inside the scope don't count, since an approval would keep those too.
bool Gives(const Capability& given, const Scope& scope) {
  const auto& [allow, exclude] = given.scopes;
  return (MayBeDevice(scope) ? std::ranges::count(allow, scope) > 0 : Covers({allow}, {{scope}})) &&
         !IsEmpty({{scope}, exclude});
}

// Those of `minted` that give what the request still lacks, or none if they leave something out.
std::set<CapabilityId> CapabilitiesThatAnswer(const Graph& graph, const AccessRequest& request,
                                              const std::vector<Capability>& minted, BootTime now) {
  const std::vector<const Capability*> live = LiveCapabilities(graph, request, now);
  std::set<CapabilityId> ids;
  for (const Scope& scope : request.scopes) {
    const auto found = std::ranges::find_if(minted, [&](const Capability& given) {
      return given.cls == request.cls && Gives(given, scope);
    });
    if (found != minted.end()) {
      ids.insert(found->id);
    } else if (!IsHeld(live, scope)) {
      return {};
    }
  }
  return ids;
}

Result<> CheckRoomForRequest(const Graph& graph, const Sandbox& sandbox) {
  const size_t own = CountPending(graph, sandbox.id);
  size_t of_children = 0;
  for (const Sandbox* member : graph.WithDescendants({&RootOf(graph, sandbox)}))
    of_children += member->parent != 0 ? CountPending(graph, member->id) : 0;
  if (own == 0 ||
      (own < kMostPendingOfSandbox && (sandbox.parent == 0 || of_children < kMostPendingOfFamily)))
    return {};
  return Fail(Code::kLimit, "{} of this sandbox's requests have no answer yet: wait for one", own);
}

std::vector<Fact> FactsOf(const AccessRequest& request, const Sandbox& sandbox) {
  std::vector<Fact> facts = FactsOf(sandbox);
  Extend(facts, {{"request", request.id},
                 {"class", std::string(NameOf(request.cls))},
                 {"scopes", FormatScopes(request.scopes)}});
  if (!request.reason.empty()) facts.push_back({"request_reason", request.reason});
  if (!request.answer.empty()) facts.push_back({"answer", request.answer});
  return facts;
}

Result<> Decide(const Graph& graph, AccessRequest request, RequestState state, std::string answer,
                Change& change) {
  CF_TRY(CheckReason(answer));
  request.state = state;
  request.answer = std::move(answer);
  for (const Capability& capability : change.minted) request.granted.push_back(capability.id);
  const Principal& actor = change.actor;
  Extend(change.facts, FactsOf(request, graph.sandboxes().at(request.sandbox)));
  change.facts.push_back({"decided_by", actor.is_agent()  ? "sandbox " + actor.name()
                                        : actor.is_user() ? "user " + NameSuffixOf(actor).substr(1)
                                                          : "operator"});
  change.request = std::move(request);
  return {};
}

}  // namespace

std::string_view NameOf(RequestState state) {
  if (state == RequestState::kPending) return "pending";
  return state == RequestState::kApproved ? "approved" : "denied";
}

Result<AccessRequest> ReadRequest(const Graph& graph, const Principal& actor, Class cls,
                                  const std::vector<std::string>& scopes, std::string reason) {
  CF_TRY(Authorize(actor, Action::kAsk, ActionTarget::Any()));
  const Sandbox& sandbox = graph.sandboxes().at(actor.sandbox());
  if (sandbox.suspended) return Fail(Code::kSuspended, "sandbox {} is suspended", sandbox.name);
  CF_TRY(CheckReason(reason));
  if (scopes.size() > kMostScopesAsked ||
      fmt::formatted_size("{}", fmt::join(scopes, "")) > kMostAskedBytes)
    return Fail(Code::kLimit, "a request has at most {} scopes, of {} bytes in all",
                kMostScopesAsked, kMostAskedBytes);
  if (TakesScope(cls) && scopes.empty())
    return Fail(Code::kBadScope, "{} needs at least one scope", NameOf(cls));
  AccessRequest request{.sandbox = sandbox.id, .cls = cls, .reason = std::move(reason)};
  if (!TakesScope(cls)) {
    CF_TRY(ParseScopes(cls, scopes, Use::kAllow, {}));
    request.scopes = Everything(cls).allow;
  }
  for (const std::string& text : scopes) {
    CF_ASSIGN(request.scopes.emplace_back(), ParseScope(cls, text, Use::kAllow));
  }
  request.scopes = MakeScopeSet(cls, request.scopes, {}).allow;
  CF_TRY(CheckNotStale(graph, cls, sandbox.epoch, sandbox));
  const EffectivePolicy effective = EffectivePolicyOf(graph, sandbox);
  for (const Scope& scope : request.scopes)
    CF_TRY(CheckAllowed(sandbox, effective, cls, {WithLoopbackForLocalhost(scope)}));
  return request;
}

const AccessRequest* FindSameRequest(const Graph& graph, const AccessRequest& request,
                                     BootTime now) {
  const std::vector<const Capability*> live = LiveCapabilities(graph, request, now);
  const auto is_live = [&](CapabilityId id) {
    return std::ranges::count(live, id, &Capability::id) > 0;
  };
  for (const AccessRequest* earlier : graph.RequestsOf(request.sandbox)) {
    if (earlier->cls != request.cls || earlier->scopes != request.scopes) continue;
    if (earlier->state == RequestState::kApproved
            ? std::ranges::all_of(earlier->granted, is_live)
            : IsPending(earlier) || earlier->reason == request.reason)
      return earlier;
  }
  return nullptr;
}

Result<Change> PlanAsk(const Graph& graph, const Principal& actor, AccessRequest request,
                       BootTime now) {
  const Sandbox& sandbox = graph.sandboxes().at(request.sandbox);
  const std::vector<const Capability*> live = LiveCapabilities(graph, request, now);
  if (std::ranges::all_of(request.scopes, [&](const Scope& one) { return IsHeld(live, one); }))
    return Fail(Code::kBadRequest,
                "sandbox {} holds that already: `capfence why` says what else is in the way",
                sandbox.name);
  CF_TRY(CheckRoomForRequest(graph, sandbox));
  Change change = graph.NewChange(ChangeKind::kAsk, actor);
  const std::vector<const AccessRequest*> earlier = graph.RequestsOf(sandbox.id);
  if (earlier.size() >= kRequestsKept)
    change.forgotten_request = (*std::ranges::find_if_not(earlier, IsPending))->id;
  request.id = change.fence;
  request.asked_at = FormatTime(now);
  change.facts = FactsOf(request, sandbox);
  change.request = std::move(request);
  return change;
}

Result<const AccessRequest*> FindRequest(const Graph& graph, const Principal& principal,
                                         uint64_t id) {
  const AccessRequest* request = graph.FindRequest(id);
  if (request != nullptr && graph.LiveSandbox(request->sandbox) != nullptr &&
      Authorize(principal, Action::kSee, ActionTarget::Of(graph, request->sandbox)))
    return request;
  return Fail(Code::kNotFound, "there is no request {}, or its sandbox has ended", id);
}

std::vector<const AccessRequest*> ListRequests(const Graph& graph, const Principal& principal,
                                               bool decided_too) {
  // With how many come before it in its own sandbox, and then in its family.
  using Ranked = std::tuple<size_t, uint64_t, const AccessRequest*>;
  std::map<SandboxId, std::vector<Ranked>> families;
  for (const Sandbox* sandbox : ListSandboxes(graph, principal)) {
    size_t turn = 0;
    for (const AccessRequest* request : graph.RequestsOf(sandbox->id)) {
      if (decided_too || IsPending(request))
        families[RootOf(graph, *sandbox).id].emplace_back(turn++, request->id, request);
    }
  }
  std::vector<Ranked> all;
  for (auto& [family, requests] : families) {
    std::ranges::sort(requests);
    size_t turn = 0;
    for (const auto& [own_turn, id, request] : requests) all.emplace_back(turn++, id, request);
  }
  std::ranges::sort(all);
  std::vector<const AccessRequest*> requests(all.size());
  std::ranges::transform(all, requests.begin(), [](const Ranked& one) { return std::get<2>(one); });
  return requests;
}

bool AsksForWhatIsLeftOut(const Graph& graph, const AccessRequest& request) {
  const std::vector<Scope> exceptions =
      ExceptionsAtOrAbove(graph, graph.sandboxes().at(request.sandbox), request.cls);
  return std::ranges::any_of(request.scopes,
                             [&](const Scope& scope) { return IsEmpty({{scope}, exceptions}); });
}

Result<const AccessRequest*> FindRequestToDecide(const Graph& graph, const Principal& actor,
                                                 uint64_t id) {
  CF_ASSIGN(const AccessRequest* request, FindRequest(graph, actor, id));
  if (request->sandbox == actor.sandbox())
    return Fail(Code::kForbidden, "nobody decides on their own request");
  CF_TRY(Authorize(actor, Action::kControl, ActionTarget::Of(graph, request->sandbox)));
  if (IsPending(request)) return request;
  return Fail(Code::kBadRequest, "request {} was {} already", id, NameOf(request->state));
}

Result<GrantSet> GrantsOfApproval(const Graph& graph, const Principal& actor,
                                  const AccessRequest& request,
                                  const std::vector<std::string>& scopes, Terms terms) {
  GrantSet set{.terms = std::move(terms), .giver = graph.LiveSandbox(actor.sandbox())};
  CF_TRY(CheckScopeCount(graph.limits(), scopes.size()));
  for (const std::string& text : scopes) {
    CF_ASSIGN(const Scope scope, ParseScope(request.cls, text, Use::kAllow));
    if (!Covers({request.scopes}, {{scope}})) {
      return Fail(Code::kScopeExceeds,
                  "{} is more than request {} asks for: to give that, use `capfence grant`",
                  Quote(text), request.id);
    }
    set.grants.push_back({request.cls, scope});
  }
  for (const Scope& scope : scopes.empty() ? request.scopes : std::vector<Scope>())
    set.grants.push_back({request.cls, scope});

  return set;
}

Result<Change> PlanApprove(const Graph& graph, const Principal& actor, const AccessRequest& request,
                           const GrantSet& grants, std::string answer, BootTime now) {
  CF_ASSIGN(Change change,
            PlanGrant(graph, actor, graph.sandboxes().at(request.sandbox), grants, now));
  change.kind = ChangeKind::kApprove;
  CF_TRY(Decide(graph, request, RequestState::kApproved, std::move(answer), change));
  return change;
}

void ApproveCoveredRequests(const Graph& graph, BootTime now, Change& change) {
  if (change.minted.empty()) return;
  std::vector<std::string> ids;
  for (const AccessRequest* request : graph.RequestsOf(change.minted.front().holder)) {
    if (!IsPending(request) || (change.request && change.request->id == request->id)) continue;
    const std::set<CapabilityId> granted =
        CapabilitiesThatAnswer(graph, *request, change.minted, now);
    if (granted.empty()) continue;
    AccessRequest& approved = change.covered_requests.emplace_back(*request);
    approved.state = RequestState::kApproved;
    approved.granted.assign(granted.begin(), granted.end());
    ids.push_back(std::to_string(request->id));
  }
  if (!ids.empty()) change.facts.push_back({"covered_requests", std::move(ids)});
}

Result<Change> PlanDenyRequest(const Graph& graph, const Principal& actor,
                               const AccessRequest& request, std::string answer) {
  Change change = graph.NewChange(ChangeKind::kDenyRequest, actor);
  CF_TRY(Decide(graph, request, RequestState::kDenied, std::move(answer), change));
  return change;
}

}  // namespace capfence
