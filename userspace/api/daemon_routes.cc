#include <sys/utsname.h>

#include "api/router.h"
#include "base/text.h"

namespace capfence {
namespace {

namespace json = boost::json;

json::object ViewOf(const Limits& limits) {
  return {{"sandboxes", limits.sandboxes},
          {"scopes", limits.scopes},
          {"sandbox_scopes", limits.scopes_per_sandbox},
          {"capability_scopes", limits.scopes_per_capability},
          {"depth", limits.depth},
          {"policy_bytes", limits.policy_bytes},
          {"policy_rules", limits.policy_rules}};
}

Reply GetStatus(Call& call) {
  CF_TRY(call.fields.Finish());
  utsname system{};
  uname(&system);
  uint64_t tasks = 0;
  for (const auto& [id, sandbox] : call.graph.sandboxes()) {
    tasks += Observe(call.controller.CountersOf(sandbox).tasks);
  }
  return json::object{{"version", CAPFENCE_VERSION},
                      {"kernel", system.release},
                      {"fence", call.graph.fence()},
                      {"epoch", call.graph.epochs().Latest().number},
                      {"sandboxes", call.graph.live_sandbox_count()},
                      {"capabilities", call.graph.live_capability_count()},
                      {"scopes", call.graph.live_scopes()},
                      {"tasks", tasks},
                      {"lost_records", call.controller.lost_records()},
                      {"pin_dir", Escape(call.controller.pin_dir())},
                      {"audit_log", Escape(call.log.path())},
                      {"limits", ViewOf(call.graph.limits())}};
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
      {"GET", "/v1/status", GetStatus},
      {"GET", "/v1/keys", ListKeys},
      {"POST", "/v1/keys", PostKey},
      {"DELETE", "/v1/keys/{}", DeleteKey},
  });
  return kRoutes;
}

}  // namespace capfence
