#include "daemon/broker_answers.h"

#include "base/text.h"
#include "graph/family.h"
#include "policy/destination.h"
#include "policy/scope_text.h"

namespace capfence {
namespace {

Result<Scope> ObjectOf(const broker::Question& question) {
  const std::string& kind = question.kind;
  if (kind == broker::kAskConnect || kind == broker::kAskTunnel)
    return ParseDestination(Class::kNetConnect, question.object);
  if (kind == broker::kAskRequest) return ParseHttpRequest(question.object);
  if (kind == broker::kAskSecret)
    return CheckName("secret", question.object).map([&] {
      return Scope(SecretScope{question.object});
    });
  CF_ASSIGN(HostScope host, ParseHost(question.object));
  if ((kind == broker::kAskLookup || kind == broker::kAskAddress) &&
      host == HostScope{question.object})
    return host;
  return Fail(Code::kBadRequest, "it is no question");
}

cf_caller StampOf(const broker::Caller& caller) {
  cf_caller stamp{.sandbox_id = caller.sandbox, .pid = caller.pid};
  Unescape(caller.comm).copy(stamp.comm, sizeof(stamp.comm));
  return stamp;
}

Result<BrokerQuery> QueryOf(const broker::Question& question) {
  BrokerQuery query{.caller = StampOf(question.caller),
                    .needs_connect = question.kind == broker::kAskTunnel};
  query.recording = question.quiet  ? Recording::kNone
                    : question.idle ? Recording::kLasting
                                    : Recording::kAll;
  CF_ASSIGN(query.object, ObjectOf(question));
  if (question.addresses.size() > broker::kMostAddresses)
    return Fail(Code::kLimit, "it has too many addresses");
  for (const std::string& text : question.addresses) {
    CF_ASSIGN(const Scope address, ParseDestination(Class::kNetConnect, text));
    if (!std::holds_alternative<NetScope>(address))
      return Fail(Code::kBadRequest, "it is no address");
    query.addresses.push_back(std::get<NetScope>(address));
  }
  return query;
}

}  // namespace

broker::Answer AnswerQuestion(Controller& controller, SandboxId family,
                              const broker::Question& question) {
  const State& state = controller.state;
  broker::Answer answer{.id = question.id, .reason = CF_LIMIT, .object = Escape(question.object)};
  controller.committer.CatchUp();
  const Sandbox* sandbox = state.graph.KnownSandbox(question.caller.sandbox);
  if (sandbox == nullptr || (family != 0 && RootOf(state.graph, *sandbox).id != family))
    return answer;
  const Result<BrokerQuery> query = QueryOf(question);
  if (!query) {
    controller.connections.ReportLimit(*sandbox, StampOf(question.caller));
    return answer;
  }
  const BrokerVerdict verdict = controller.connections.Judge(*sandbox, *query);
  answer = {question.id,
            verdict.reason,
            verdict.object,
            verdict.capability,
            verdict.until,
            state.graph.fence(),
            verdict.cls == Class::kNetConnect,
            verdict.judges_requests};
  if (!verdict.allowed()) return answer;
  if (question.kind == broker::kAskAddress) {
    const auto addresses =
        controller.connections.AddressesFor(*sandbox, question.object, query->addresses);
    for (const NetScope& address : addresses.value_or(std::vector<NetScope>()))
      answer.addresses.push_back(FormatScope(address));
  }
  for (size_t i = 0; i < verdict.reachable.size(); ++i) {
    if (verdict.reachable[i]) answer.addresses.push_back(question.addresses[i]);
  }
  if (family == 0 || !query->addresses.empty()) return answer;
  for (const Secret* secret : verdict.secrets)
    answer.credentials.push_back({secret->name, state.vault.PlaceholderOf(*secret, sandbox->id),
                                  state.vault.Open(*secret).value_or("")});
  return answer;
}

}  // namespace capfence
