// A sandbox's requests for more access, and the answers to them.
#include "protocol/requests.h"

#include "api/grants.h"
#include "api/route.h"
#include "api/views.h"
#include "base/text.h"
#include "files/credentials.h"
#include "graph/requests.h"

namespace capfence {
namespace {

protocol::Strings WarningsOf(const Graph& graph, const AccessRequest& request) {
  const auto any_path = [&](const auto& is) {
    return std::ranges::any_of(request.scopes, [&](const Scope& scope) {
      const auto* place = std::get_if<PathScope>(&scope);
      return place != nullptr && is(*place);
    });
  };
  protocol::Strings warnings;
  if (AsksForWhatIsLeftOut(graph, request)) warnings.emplace_back("left_out");
  if (any_path(MayReachCredentials)) warnings.emplace_back("credentials");
  if (request.cls == Class::kFsWrite &&
      any_path([](const PathScope& place) { return RunsOutside(place.path); }))
    warnings.emplace_back("runs_outside");
  return warnings;
}

// `minted` are capabilities that the graph may not have yet.
protocol::AccessRequest ViewOf(const Graph& graph, const AccessRequest& request,
                               std::span<const Capability> minted = {}) {
  const Sandbox& sandbox = graph.sandboxes().at(request.sandbox);
  const Sandbox* parent = graph.ParentOf(sandbox);
  protocol::AccessRequest view{.id = request.id,
                               .sandbox = sandbox.name,
                               .parent = OrNull(parent != nullptr ? parent->name : ""),
                               .cls = std::string(NameOf(request.cls)),
                               .scopes = FormatScopes(request.scopes),
                               .reason = request.reason,
                               .asked_at = request.asked_at,
                               .state = std::string(NameOf(request.state)),
                               .answer = OrNull(request.answer)};
  if (request.state == RequestState::kPending) view.warnings = WarningsOf(graph, request);
  for (const CapabilityId id : request.granted) {
    view.capabilities.push_back(FormatCapabilityId(id));
    const auto fresh = std::ranges::find(minted, id, &Capability::id);
    const Capability* given =
        fresh != minted.end() ? &*fresh : graph.FindCapability(id).value_or(nullptr);
    if (given != nullptr)
      std::ranges::move(FormatScopes(given->scopes.allow), std::back_inserter(view.granted_scopes));
  }
  return view;
}

Result<uint64_t> IdOf(const protocol::ByRequestId& request) {
  if (const auto id = ParseUnsigned(request.id)) return *id;
  return Fail(Code::kBadRequest, "{} is not the number of a request", Quote(request.id));
}

auto RenderDecision(const Call& call) {
  return [&call](const Change& change) {
    return protocol::DecidedRequest{ViewOf(call.graph, change.request.value(), change.minted),
                                    change.fence};
  };
}

Reply<protocol::AccessRequest> Ask(const Call& call, const protocol::AskRequest& asked) {
  CF_ASSIGN(const Class cls, ParseClass(asked.cls));
  CF_ASSIGN(AccessRequest request,
            ReadRequest(call.graph, call.actor, cls, asked.scopes, asked.reason.value_or("")));
  if (const AccessRequest* same = FindSameRequest(call.graph, request, BootNow()))
    return ViewOf(call.graph, *same);
  CF_ASSIGN(Change plan, PlanAsk(call.graph, call.actor, std::move(request), BootNow()));
  const auto render = [&](const Change& change) {
    return ViewOf(call.graph, change.request.value());
  };
  return CommitPlan(call, render, std::move(plan));
}

Reply<protocol::RequestList> GetRequests(const Call& call, const protocol::RequestQuery& query) {
  protocol::RequestList list;
  for (const AccessRequest* request : ListRequests(call.graph, call.actor, query.all))
    list.requests.push_back(ViewOf(call.graph, *request));
  return list;
}

Reply<protocol::AccessRequest> GetRequest(const Call& call, const protocol::ByRequestId& query) {
  CF_ASSIGN(const uint64_t id, IdOf(query));
  CF_ASSIGN(const AccessRequest* request, FindRequest(call.graph, call.actor, id));
  return ViewOf(call.graph, *request);
}

Reply<protocol::DecidedRequest> Approve(const Call& call, const protocol::Approval& request) {
  if (request.scopes && request.scopes->empty())
    return Fail(Code::kBadScope, "scopes is empty: leave it out to approve all of them");
  Approval approval{.scopes = request.scopes.value_or(protocol::Strings()),
                    .answer = request.reason.value_or("")};
  CF_ASSIGN(approval.request, IdOf(request));
  CF_ASSIGN(approval.terms, TermsOf({.ttl = request.ttl}));
  CF_ASSIGN(approval.found, ReadTreeSearch(request));
  return Commit(call, RenderDecision(call), [&](const Requester& by) {
    return call.controller.requests.Approve(by, approval);
  });
}

Reply<protocol::DecidedRequest> Deny(const Call& call, const protocol::Answer& answer) {
  CF_ASSIGN(const uint64_t id, IdOf(answer));
  CF_ASSIGN(const AccessRequest* request, FindRequestToDecide(call.graph, call.actor, id));
  CF_ASSIGN(Change plan,
            PlanDenyRequest(call.graph, call.actor, *request, answer.reason.value_or("")));
  return CommitPlan(call, RenderDecision(call), std::move(plan));
}

}  // namespace

Routes RequestRoutes() {
  return {Command(protocol::kAsk, Action::kAsk, Ask),
          Query(protocol::kListRequests, Action::kSee, GetRequests),
          Query(protocol::kGetRequest, Action::kSee, GetRequest),
          Command(protocol::kApproveRequest, Action::kControl, Approve),
          Command(protocol::kDenyRequest, Action::kControl, Deny)};
}

}  // namespace capfence
