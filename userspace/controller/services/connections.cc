// The part of Controller that gives the broker its verdicts, and records them as the hooks do.
#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "controller/controller.h"
#include "policy/destination.h"

namespace capfence {

ConnectVerdict Controller::JudgeConnect(const cf_caller& caller, const ConnectQuery& query) {
  CatchUp();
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
  feed_.AddFromBroker(sandbox,
                      {.cls = std::string(NameOf(Class::kNetConnect)),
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

Result<Change> Controller::BindVsock(std::string_view name, const Vsock& vsock,
                                     const std::function<Result<>(const Sandbox&)>& prepare) {
  CF_ASSIGN(const Sandbox* sandbox, graph_.FindSandbox(name));
  CF_ASSIGN(Change change, PlanVsock(graph_, *sandbox, vsock));
  CF_TRY(prepare(change.sandboxes.front()));
  return Commit(std::move(change));
}

}  // namespace capfence
