
#include "api/router.h"
#include "api/views.h"
#include "base/text.h"
#include "controller/denials/advice.h"
#include "kernel/kernel_btf.h"

namespace capfence {
namespace {

namespace json = boost::json;

json::object ViewOfLimits(const Limits& limits) {
  return {{"sandboxes", limits.sandboxes},
          {"scopes", limits.scopes},
          {"sandbox_scopes", limits.scopes_per_sandbox},
          {"capability_scopes", limits.scopes_per_capability},
          {"depth", limits.depth},
          {"policy_bytes", limits.policy_bytes},
          {"policy_rules", limits.policy_rules},
          {"children", limits.children},
          {"family_entries", limits.family_entries}};
}

Reply GetStatus(Call& call) {
  CF_TRY(call.fields.Finish());
  if (call.caller != nullptr) {
    return json::object{{"version", CAPFENCE_VERSION},
                        {"sandbox", call.caller->name},
                        {"epoch", call.caller->epoch},
                        {"fence", call.graph.fence()},
                        {"limits", ViewOfLimits(call.graph.limits())}};
  }
  uint64_t tasks = 0;
  for (const auto& [id, sandbox] : call.graph.sandboxes()) {
    tasks += Observe(call.controller.CountersOf(sandbox).tasks);
  }
  return json::object{{"version", CAPFENCE_VERSION},
                      {"kernel", KernelRelease()},
                      {"enforcing", call.controller.ProveEnforcement().has_value()},
                      {"fence", call.graph.fence()},
                      {"epoch", call.graph.epochs().Latest().number},
                      {"sandboxes", call.graph.live_sandbox_count()},
                      {"capabilities", call.graph.live_capability_count()},
                      {"scopes", call.graph.live_scopes()},
                      {"tasks", tasks},
                      {"lost_records", call.controller.lost_records()},
                      {"path_caches", call.controller.caches_paths()},
                      {"pin_dir", Escape(call.controller.pin_dir())},
                      {"audit_log", Escape(call.log.path())},
                      {"audit_seq", call.log.written().seq},
                      {"audit_stuck", call.log.stuck()},
                      {"limits", ViewOfLimits(call.graph.limits())}};
}

Reply GetMetrics(Call& call) {
  CF_TRY(call.fields.Finish());
  call.controller.CatchUpOnDenials();
  call.raw = {200, std::string(Metrics::kContentType), call.metrics.Render(call.controller)};
  return json::object();
}

Result<std::optional<SandboxId>> ChooseDenied(Call& call, const std::optional<std::string>& name) {
  if (!name) return std::nullopt;
  const Result<const Sandbox*> live = FindSandbox(call.graph, call.caller, *name);
  if (live) return (*live)->id;
  const auto ended = call.controller.recent().FindEnded(call.caller, FullName(call.caller, *name));
  if (!ended) return Failure(live.error());
  return ended;
}

Reply ListDenials(Call& call) {
  const std::optional<std::string> name = call.fields.Text("sandbox");
  CF_TRY(call.fields.Finish());
  call.controller.CatchUpOnDenials(false);
  CF_ASSIGN(const std::optional<SandboxId> only, ChooseDenied(call, name));
  json::array denials;
  for (const auto& [sandbox, denial] : call.controller.recent().Latest(call.caller, only)) {
    const Advice advice = Advise(call.graph, call.caller, *sandbox, *denial, BootNow());
    const CapabilityId capability = denial->capability;
    denials.push_back(
        json::object{{"sandbox", sandbox->name},
                     {"sandbox_id", sandbox->id},
                     {"mode", ModeOf(*sandbox)},
                     {"class", denial->cls},
                     {"object", denial->object},
                     {"errno", denial->error},
                     {"reason", denial->reason},
                     {"capability", OrNull(capability != 0 ? FormatCapabilityId(capability) : "")},
                     {"pid", denial->pid},
                     {"comm", denial->comm},
                     {"count", denial->count},
                     {"time", FormatTime(denial->time)},
                     {"explanation", advice.explanation},
                     {"retry", advice.retry},
                     {"command", OrNull(advice.command)},
                     {"run_by", OrNull(advice.run_by)},
                     {"flags", OrNull(advice.flags)}});
  }
  return json::object{{"denials", std::move(denials)}, {"audit_stuck", call.log.stuck()}};
}

Reply ListKeys(Call& call) {
  CF_TRY(call.fields.Finish());
  const std::vector<uint32_t> ids = call.controller.keys().Ids();
  json::array keys;
  for (const uint32_t id : ids)
    keys.push_back(json::object{{"key", id}, {"signs", id == ids.back()}});
  return json::object{{"keys", std::move(keys)}};
}

json::object KeyOutcome(const Change& change) {
  return {{"key", change.added_key ? change.added_key->id : *change.retired_key},
          {"fence", change.fence}};
}

Reply PostKey(Call& call) {
  CF_TRY(call.fields.Finish());
  return Commit(call, KeyOutcome, [&] { return call.controller.RotateKey(); });
}

Reply DeleteKey(Call& call) {
  CF_TRY(call.fields.Finish());
  const std::optional<uint64_t> id = ParseUnsigned(call.subject);
  if (!id) return Fail(Code::kBadRequest, "{} is not the number of a key", Quote(call.subject));
  return Commit(call, KeyOutcome, [&] { return call.controller.RetireKey(*id); });
}

}  // namespace

std::span<const Route> DaemonRoutes() {
  static constexpr auto kRoutes = std::to_array<Route>({
      {"GET", "/v1/status", GetStatus, Audience::kAgentsToo},
      {"GET", "/v1/denials", ListDenials, Audience::kAgentsToo},
      {"GET", "/metrics", GetMetrics},
      {"GET", "/v1/keys", ListKeys},
      {"POST", "/v1/keys", PostKey},
      {"DELETE", "/v1/keys/{}", DeleteKey},
  });
  return kRoutes;
}

}  // namespace capfence
