// A graph, driven as the controller drives it, with a clock that the test moves.
#pragma once

#include <functional>
#include <string>

#include "graph/delegation.h"
#include "graph/requests.h"
#include "graph/rolls.h"
#include "policy/parser.h"
#include "tests/unit/policy/helpers.h"

namespace capfence {

inline const Principal kOperator = Principal::Operator();

template <typename T>
std::string CodeOf(const Result<T>& result) {
  return result ? "ok" : std::string(TraitsOf(result.error().code).name);
}

inline Epoch EpochOf(std::string_view text, EpochNumber number = 0) {
  return {.number = number, .text = std::string(text), .policy = Must(ParsePolicy(text))};
}

inline std::string Describe(const Capability& capability) {
  std::string text = fmt::format("{} {} {} {} {} {} {} {} {} {}", capability.id, capability.parent,
                                 capability.holder, NameOf(capability.cls), capability.expires,
                                 capability.delegable, capability.depth, capability.created_at,
                                 capability.revoked_at, BytesOf(capability.link));
  for (const Scope& scope : capability.scopes.allow) text += " +" + FormatScope(scope);
  for (const Scope& scope : capability.scopes.exclude) text += " -" + FormatScope(scope);
  return text;
}

// A line for each thing in the graph, with all its fields.
inline std::set<std::string> Describe(const Graph& graph) {
  std::set<std::string> lines = {fmt::format("totals {} {} {} {} {}", graph.fence(),
                                             graph.next_sandbox_id(), graph.live_sandbox_count(),
                                             graph.live_capability_count(), graph.live_scopes())};
  for (const auto& [number, epoch] : graph.epochs().all()) {
    lines.insert(fmt::format("epoch {} {} {} {}", number, graph.epochs().WasBound(number),
                             epoch.published_at, graph.epochs().At(number).text));
  }
  for (const auto& [id, sandbox] : graph.sandboxes()) {
    const ProcessId process = sandbox.ends_with.value_or(ProcessId{-1});
    lines.insert(fmt::format("sandbox {} {} {} {} {} {} {} {} {} {} {}", id, sandbox.name,
                             sandbox.group, sandbox.epoch, sandbox.suspended, process.pid,
                             process.start_ticks, sandbox.destroyed_at, sandbox.parent,
                             sandbox.suspended_by_name, sandbox.learning));
    lines.insert(fmt::format("owner {} {} {} {}", id, sandbox.owner, sandbox.nested, sandbox.home));
    for (const AccessRequest* request : graph.RequestsOf(id)) {
      lines.insert(fmt::format("request {} {} {} {} {} {} {} {} {}", request->id, id,
                               NameOf(request->cls), fmt::join(FormatScopes(request->scopes), " "),
                               request->reason, request->asked_at, NameOf(request->state),
                               request->answer, fmt::join(request->granted, " ")));
    }
  }
  for (const auto& [id, capability] : graph.capabilities()) lines.insert(Describe(capability));
  return lines;
}

// Methods that start with Try return a refusal. The others throw it.
struct World {
  explicit World(const Limits& limits = {})
      : graph(limits, {.epochs = {std::make_shared<Epoch>(EpochOf(DefaultPolicyText(), 1))}}) {
    keys.Add(1, std::string(Keyring::kKeyBytes, 'k'));
  }

  Result<Change> TryCommit(Result<Change> plan) {
    if (plan) ApproveCoveredRequests(graph, now, *plan);
    if (plan && record) CF_TRY(record(*plan));
    if (plan) graph.Apply(*plan);
    return plan;
  }
  Change Commit(Result<Change> plan) { return Must(TryCommit(std::move(plan))); }

  const Sandbox& Named(std::string_view name) const { return *Must(graph.FindSandbox(name)); }
  const Capability& At(CapabilityId id) const { return *Must(graph.FindCapability(id)); }

  Result<Change> TryPublish(std::string_view policy, const Publication& request = {}) {
    return TryCommit(PlanPublish(graph, kOperator, EpochOf(policy), request));
  }
  void Publish(std::string_view policy) { Must(TryPublish(policy, {.force = true})); }
  void Apply(std::string_view policy) { Must(TryPublish(policy, {.apply = true, .force = true})); }

  Result<Change> TryRebind(std::string_view name, std::optional<EpochNumber> epoch = {}) {
    return TryCommit(PlanRebind(graph, kOperator, {&Named(name)}, epoch));
  }

  Result<Change> TryCreate(const NewSandbox& request) {
    const Principal actor = request.giver != nullptr ? Principal::Agent(*request.giver) : kOperator;
    return TryCommit(PlanCreate(graph, actor, request, now));
  }
  void Create(std::string name, std::string group = "default",
              std::optional<EpochNumber> epoch = {}) {
    Must(TryCreate({{}, std::move(name), std::move(group), epoch}));
  }
  Result<Change> TryCreateChild(std::string_view parent, std::string name, const Texts& grants = {},
                                const Terms& terms = {}) {
    const Sandbox& above = Named(parent);
    NewSandbox request{{}, std::move(name), above.group, above.epoch};
    for (const std::string& grant : grants) request.grants.push_back(Must(ParseGrant(grant)));
    request.terms = terms;
    request.base = BaseFrom(graph, above, now);
    request.giver = &above;
    return TryCreate(request);
  }
  void Destroy(std::string_view name) { Commit(PlanDestroy(graph, kOperator, {&Named(name)})); }
  void Suspend(std::string_view name, bool suspended = true) {
    Commit(PlanSuspension(graph, kOperator, {&Named(name)},
                          suspended ? ChangeKind::kSuspend : ChangeKind::kResume));
  }

  Result<Change> TryMint(std::string_view holder, Class cls, const Texts& scopes,
                         const Terms& terms = {}) {
    return TryCommit(PlanMint(graph, kOperator, Named(holder), cls, scopes, terms, now));
  }
  CapabilityId Mint(std::string_view holder, Class cls, const Texts& scopes,
                    const Terms& terms = {}) {
    return Must(TryMint(holder, cls, scopes, terms)).minted.front().id;
  }
  void Revoke(CapabilityId id) { Commit(PlanRevoke(graph, kOperator, At(id))); }

  Result<Change> TryAsk(std::string_view name, const std::string& address,
                        std::string reason = "") {
    const Principal asker = Principal::Agent(Named(name));
    CF_ASSIGN(AccessRequest request,
              ReadRequest(graph, asker, Class::kNetConnect, {address}, std::move(reason)));
    return TryCommit(PlanAsk(graph, asker, std::move(request), now));
  }
  uint64_t Ask(std::string_view name, const std::string& address, std::string reason = "") {
    return Must(TryAsk(name, address, std::move(reason))).fence;
  }
  Result<Change> TryApprove(const Principal& actor, uint64_t id, const Texts& scopes = {}) {
    CF_ASSIGN(const AccessRequest* request, FindRequestToDecide(graph, actor, id));
    CF_ASSIGN(const GrantSet grants, GrantsOfApproval(graph, actor, *request, scopes, {}));
    return TryCommit(PlanApprove(graph, actor, *request, grants, "yes", now));
  }
  void Deny(uint64_t id) {
    Commit(
        PlanDenyRequest(graph, kOperator, *Must(FindRequestToDecide(graph, kOperator, id)), "no"));
  }

  std::string TokenOf(CapabilityId id) const {
    return keys.Sign(ClaimsOf(At(id), graph.HolderOf(At(id)).epoch));
  }
  Result<> TryVerify(std::string_view token) const {
    CF_ASSIGN(const AuthenticToken presented, AuthenticateToken(graph, keys, kOperator, token));
    return CheckValid(graph, presented, now);
  }
  Result<std::string> TryRemint(std::string_view token, std::string_view receiver) const {
    CF_ASSIGN(const AuthenticToken presented, AuthenticateToken(graph, keys, kOperator, token));
    CF_TRY(CheckRemintable(graph, presented, Named(receiver), now));
    return keys.Sign(ClaimsOf(*presented.capability, Named(receiver).epoch));
  }
  Result<Change> TryDelegate(std::string_view token, std::string_view receiver,
                             const Delegation& request = {}) {
    CF_ASSIGN(const AuthenticToken presented, AuthenticateToken(graph, keys, kOperator, token));
    return TryCommit(PlanDelegate(graph, kOperator, presented, Named(receiver), request, now));
  }
  CapabilityId Delegate(CapabilityId id, std::string_view receiver,
                        const Delegation& request = {}) {
    return Must(TryDelegate(TokenOf(id), receiver, request)).minted.front().id;
  }

  std::string_view State(CapabilityId id) const {
    const Sandbox& holder = graph.HolderOf(At(id));
    return StateName(StateOf(At(id), holder, EffectivePolicyOf(graph, holder), now));
  }

  Graph graph;
  Keyring keys;
  BootTime now = 1000 * kSecond;
  std::function<Result<>(const Change&)> record;
};

}  // namespace capfence
