#include "controller/services/connections.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "policy/destination.h"

namespace capfence {

ConnectVerdict ConnectionService::JudgeConnect(const cf_caller& caller, const ConnectQuery& query) {
  committer_.CatchUp();
  const auto known = graph_.sandboxes().find(caller.sandbox_id);
  if (known == graph_.sandboxes().end()) return {{Class::kNetConnect, "limit"}};
  const Sandbox& sandbox = known->second;
  const BootTime now = BootNow();
  ConnectVerdict decision{
      query.destination ? Judge(graph_, sandbox, Class::kNetConnect, *query.destination, false, now)
                        : Verdict{Class::kNetConnect, "limit"}};
  Verdict& verdict = decision.verdict;
  const ScopeSet& ceiling =
      graph_.epochs().CeilingOf(sandbox.epoch, sandbox.group)[Class::kNetConnect].scopes;
  std::string address;
  if (verdict.allowed() && !query.addresses.empty()) {
    for (const NetScope& one : query.addresses)
      decision.reachable.push_back(MayLeadTo(ceiling, one, own_addresses_.Get()));
    if (std::ranges::count(decision.reachable, true) == 0) {
      verdict.reason = verdict.capability != 0 ? "out_of_policy" : "no_capability";
      address = FormatScope(query.addresses.front());
    }
  }
  const bool waived = verdict.allowed() && verdict.capability == 0 && query.addresses.empty();
  if (verdict.allowed() && !waived) return decision;
  denials_.AddFromBroker(
      sandbox, {.cls = std::string(NameOf(Class::kNetConnect)),
                .object = query.destination ? FormatScope(*query.destination) : "the proxy",
                .reason = std::string(verdict.reason),
                .error = verdict.capability != 0 ? "EACCES" : "EPERM",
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
