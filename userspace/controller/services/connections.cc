#include "controller/services/connections.h"

#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "graph/family.h"
#include "graph/held_secrets.h"
#include "policy/destination.h"

namespace capfence {
namespace {

bool IsLookup(const Scope& object) {
  const auto* host = std::get_if<HostScope>(&object);
  return host != nullptr && host->first_port != host->last_port;
}

}  // namespace

BrokerVerdict ConnectionService::DecideHost(const Sandbox& sandbox, const HostScope& host,
                                            const BrokerQuery& query, BootTime now) {
  BrokerVerdict verdict{query.needs_connect
                            ? capfence::Judge(graph_, sandbox, Class::kNetConnect, host, false, now)
                            : JudgeHost(graph_, sandbox, host, now),
                        FormatScope(host)};
  if (!verdict.allowed() || IsLookup(host)) return verdict;
  const ScopeSet& ceiling =
      graph_.epochs().CeilingOf(sandbox.epoch, sandbox.group)[Class::kNetConnect].scopes;
  for (const NetScope& address : query.addresses)
    verdict.reachable.push_back(MayLeadTo(ceiling, address, own_addresses_.Get()));
  if (!query.addresses.empty() && std::ranges::count(verdict.reachable, true) == 0) {
    verdict.cls = Class::kNetConnect;
    verdict.reason =
        cf_access_reason({.capability = verdict.capability != 0 ? CF_ALLOWED : CF_NO_CAPABILITY,
                          .policy = CF_OUT_OF_POLICY});
    return verdict;
  }
  verdict.secrets = SecretsFor(graph_, sandbox, host, now);
  verdict.judges_requests = verdict.cls == Class::kNetHttp ||
                            (!verdict.secrets.empty() && DeniesRequestsTo(graph_, sandbox, host));
  return verdict;
}

BrokerVerdict ConnectionService::Decide(const Sandbox& sandbox, const BrokerQuery& query,
                                        BootTime now) {
  const Scope& object = query.object;
  if (const auto* host = std::get_if<HostScope>(&object))
    return DecideHost(sandbox, *host, query, now);
  if (const auto* request = std::get_if<HttpScope>(&object)) {
    const Verdict verdict = JudgeRequest(graph_, sandbox, *request, now);
    return {verdict, FormatScope(verdict.cls == Class::kNetHttp ? object : Scope(request->host))};
  }
  const Class cls =
      std::holds_alternative<SecretScope>(object) ? Class::kSecretUse : Class::kNetConnect;
  Verdict verdict = capfence::Judge(graph_, sandbox, cls, object, false, now);
  const auto* address = std::get_if<NetScope>(&object);
  if (address != nullptr && verdict.allowed() && IsBeyondContainer(sandbox, *address))
    verdict.reason = CF_OUT_OF_POLICY;
  return {verdict, FormatScope(object)};
}

// The broker dials from the host's network. A tenant may have chosen a container's addresses, so
// they lead only where a name may.
bool ConnectionService::IsBeyondContainer(const Sandbox& sandbox, const NetScope& address) {
  const ScopeSet& ceiling =
      graph_.epochs().CeilingOf(sandbox.epoch, sandbox.group)[Class::kNetConnect].scopes;
  const SandboxId top = RootOf(graph_, sandbox).id;
  return !MayLeadTo(ceiling, address, own_addresses_.Get()) &&
         std::ranges::any_of(kernel_.containers(), [&](const auto& numbered) {
           const Sandbox* its = graph_.LiveSandbox(numbered.second.sandbox());
           return numbered.second.network != 0 && its != nullptr && RootOf(graph_, *its).id == top;
         });
}

BrokerVerdict ConnectionService::Judge(const Sandbox& sandbox, const BrokerQuery& query) {
  BrokerVerdict verdict = Decide(sandbox, query, BootNow());
  // A look-up has no port to learn, and the connection that follows it does.
  const bool waived = verdict.allowed() && verdict.capability == 0 && query.addresses.empty() &&
                      !IsLookup(query.object);
  const bool passes = verdict.reason == CF_SUSPENDED || verdict.reason == CF_LEASE_LAPSED;
  const bool recorded = query.recording == Recording::kAll ||
                        (query.recording == Recording::kLasting && !passes && !sandbox.destroyed());
  if (recorded && (waived || !verdict.allowed())) {
    Record(sandbox, query.caller, verdict,
           verdict.reachable.empty() ? "" : FormatScope(query.addresses.front()));
  }
  return verdict;
}

bool ConnectionService::HoldsPeer(const Sandbox& sandbox, const NetScope& peer) {
  const Verdict verdict =
      capfence::Judge(graph_, sandbox, Class::kNetConnect, peer, false, BootNow());
  const ScopeSet& ceiling =
      graph_.epochs().CeilingOf(sandbox.epoch, sandbox.group)[Class::kNetConnect].scopes;
  return verdict.allowed() &&
         (verdict.capability != 0 || !MayLeadTo(ceiling, peer, own_addresses_.Get()));
}

void ConnectionService::ReportLimit(const Sandbox& sandbox, const cf_caller& caller) {
  Record(sandbox, caller, {{Class::kNetConnect, CF_LIMIT}, "the proxy"}, "");
}

void ConnectionService::Record(const Sandbox& sandbox, const cf_caller& caller,
                               const BrokerVerdict& verdict, std::string address) {
  denials_.AddFromBroker(sandbox,
                         {.cls = std::string(NameOf(verdict.cls)),
                          .object = verdict.object,
                          .reason = verdict.reason,
                          .error = std::string(ErrnoNameFor(verdict.reason)),
                          .comm = Escape({caller.comm, strnlen(caller.comm, sizeof(caller.comm))}),
                          .capability = verdict.capability,
                          .epoch = sandbox.epoch,
                          .fence = graph_.fence(),
                          .time = BootNow(),
                          .pid = caller.pid,
                          .address = std::move(address)});
}

Result<std::vector<NetScope>> ConnectionService::AddressesFor(const Sandbox& sandbox,
                                                              const std::string& name,
                                                              const std::vector<NetScope>& real) {
  const SandboxId family = RootOf(graph_, sandbox).id;
  for (const NetScope& address : real) CF_TRY(host_names_.AddRealAddress(family, address, name));
  if (!real.empty()) return real;
  CF_ASSIGN(const NetScope made_up, host_names_.MakeUpAddress(family, name));
  return std::vector{made_up};
}

}  // namespace capfence
