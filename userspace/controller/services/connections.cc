#include "controller/services/connections.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "policy/destination.h"

namespace capfence {

ConnectVerdict ConnectionService::JudgeConnect(const cf_caller& caller, const ConnectQuery& query) {
  committer_.CatchUp();
  const Sandbox* known = graph_.KnownSandbox(caller.sandbox_id);
  if (known == nullptr) return {{Class::kNetConnect, CF_LIMIT}};
  const Sandbox& sandbox = *known;
  const BootTime now = BootNow();
  ConnectVerdict decision{
      query.destination ? Judge(graph_, sandbox, Class::kNetConnect, *query.destination, false, now)
                        : Verdict{Class::kNetConnect, CF_LIMIT}};
  Verdict& verdict = decision.verdict;
  const ScopeSet& ceiling =
      graph_.epochs().CeilingOf(sandbox.epoch, sandbox.group)[Class::kNetConnect].scopes;
  std::string address;
  if (verdict.allowed() && !query.addresses.empty()) {
    for (const NetScope& one : query.addresses)
      decision.reachable.push_back(MayLeadTo(ceiling, one, own_addresses_.Get()));
    if (std::ranges::count(decision.reachable, true) == 0) {
      verdict.reason =
          cf_access_reason({.capability = verdict.capability != 0 ? CF_ALLOWED : CF_NO_CAPABILITY,
                            .policy = CF_OUT_OF_POLICY});
      address = FormatScope(query.addresses.front());
    }
  }
  const bool waived = verdict.allowed() && verdict.capability == 0 && query.addresses.empty();
  if (verdict.allowed() && !waived) return decision;
  denials_.AddFromBroker(
      sandbox, {.cls = std::string(NameOf(Class::kNetConnect)),
                .object = query.destination ? FormatScope(*query.destination) : "the proxy",
                .reason = verdict.reason,
                .error = std::string(ErrnoNameFor(verdict.reason)),
                .comm = Escape({caller.comm, strnlen(caller.comm, sizeof(caller.comm))}),
                .capability = verdict.capability,
                .epoch = sandbox.epoch,
                .fence = graph_.fence(),
                .time = now,
                .pid = caller.pid,
                .address = address});
  return decision;
}

}  // namespace capfence
