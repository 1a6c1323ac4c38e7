// The part of Controller that gives the broker its verdicts, and records them as the hooks do.
#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "controller/controller.h"
#include "policy/destination.h"

namespace capfence {

Ruling Controller::Rule(const cf_caller& caller, const Errand& errand) {
  CatchUp();
  const auto known = graph_.sandboxes().find(caller.sandbox_id);
  if (known == graph_.sandboxes().end()) return {{Class::kNetConnect, "limit"}};
  const Sandbox& sandbox = known->second;
  const BootTime now = BootNow();
  Ruling ruling{errand.destination
                    ? Judge(graph_, sandbox, Class::kNetConnect, *errand.destination, false, now)
                    : Verdict{Class::kNetConnect, "limit"}};
  Verdict& verdict = ruling.verdict;
  const ScopeSet& ceiling =
      graph_.epochs().CeilingOf(sandbox.epoch, sandbox.group)[Class::kNetConnect].scopes;
  std::string address;
  if (verdict.allowed() && !errand.addresses.empty()) {
    for (const NetScope& one : errand.addresses)
      ruling.reachable.push_back(MayLeadTo(ceiling, one, own_addresses_.Get()));
    if (std::ranges::count(ruling.reachable, true) == 0) {
      verdict.reason = verdict.capability != 0 ? "out_of_policy" : "no_capability";
      address = FormatScope(errand.addresses.front());
    }
  }
  const bool waived = verdict.allowed() && verdict.capability == 0 && errand.addresses.empty();
  if (verdict.allowed() && !waived) return ruling;
  feed_.AddFromBroker(
      sandbox, {.cls = std::string(NameOf(Class::kNetConnect)),
                .object = errand.destination ? FormatScope(*errand.destination) : "the proxy",
                .reason = std::string(verdict.reason),
                .error = verdict.capability != 0 ? "EACCES" : "EPERM",
                .comm = Escape({caller.comm, strnlen(caller.comm, sizeof(caller.comm))}),
                .capability = verdict.capability,
                .epoch = sandbox.epoch,
                .fence = graph_.fence(),
                .time = now,
                .pid = caller.pid,
                .address = address});
  return ruling;
}

Result<Change> Controller::BindVsock(std::string_view name, const Vsock& vsock,
                                     const std::function<Result<>(const Sandbox&)>& prepare) {
  CF_ASSIGN(const Sandbox* sandbox, graph_.FindSandbox(name));
  CF_ASSIGN(Change change, PlanVsock(graph_, *sandbox, vsock));
  CF_TRY(prepare(change.sandboxes.front()));
  return Commit(std::move(change));
}

}  // namespace capfence
