#include "api/router.h"
#include "base/text.h"

namespace capfence {
namespace {

namespace json = boost::json;

Reply GetAudit(Call& call) {
  const auto after = ParseUnsigned(call.fields.Text("after").value_or("0"));
  const AuditQuery query{after.value_or(0), call.fields.Text("sandbox"), call.fields.Text("group")};
  CF_TRY(call.fields.Finish());
  if (!after) return Fail(Code::kBadRequest, "\"after\" must be a whole number");
  call.controller.CatchUpOnDenials();
  CF_ASSIGN(AuditPage page, call.log.Read(query));
  return json::object{
      {"records", std::move(page.records)}, {"next", page.next}, {"more", page.more}};
}

}  // namespace

std::span<const Route> AuditRoutes() {
  static constexpr auto kRoutes = std::to_array<Route>({
      {"GET", "/v1/audit", GetAudit},
  });
  return kRoutes;
}

}  // namespace capfence
