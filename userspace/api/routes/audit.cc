#include "api/router.h"
#include "base/text.h"

namespace capfence {
namespace {

namespace json = boost::json;

// Looks through only a few pages for a match, since the daemon serves nobody else meanwhile.
Result<std::string> NextLines(const AuditLog& log, AuditQuery& query) {
  constexpr int kMostPages = 4;
  std::string lines;
  for (int pages = 0; pages < kMostPages && lines.empty(); ++pages) {
    CF_ASSIGN(const AuditPage page, log.Read(query));
    query.after = page.next;
    for (const json::value& record : page.records) {
      lines += audit::InertJson(record.get_object()) + '\n';
    }
  }
  return lines;
}

// A follower that is ahead of the log would miss records without knowing.
Reply Follow(Call& call, AuditQuery query) {
  if (query.after > call.log.written().seq) {
    return Fail(Code::kNotFound, "there is no record {}: the log ends at {}", query.after,
                call.log.written().seq);
  }
  call.raw = HttpReply{.content_type = "application/x-ndjson"};
  call.raw->stream = [log = &call.log, position = std::move(query)]() mutable {
    return NextLines(*log, position);
  };
  return json::object();
}

Reply GetAudit(Call& call) {
  const auto after = ParseUnsigned(call.fields.Text("after").value_or("0"));
  const std::string follow = call.fields.Text("follow").value_or("false");
  const AuditQuery query{after.value_or(0), call.fields.Text("sandbox"), call.fields.Text("group")};
  CF_TRY(call.fields.Finish());
  if (!after) return Fail(Code::kBadRequest, "\"after\" must be a whole number");
  if (follow != "true" && follow != "false") {
    return Fail(Code::kBadRequest, "\"follow\" must be true or false");
  }
  call.controller.CatchUpOnDenials();
  if (follow == "true") return Follow(call, query);
  CF_ASSIGN(AuditPage page, call.log.Read(query));
  return json::object{{"records", std::move(page.records)},
                      {"next", page.next},
                      {"more", page.more},
                      {"last", call.log.written().seq},
                      {"head", call.log.written().hash}};
}

}  // namespace

std::span<const Route> AuditRoutes() {
  static constexpr auto kRoutes = std::to_array<Route>({
      {"GET", "/v1/audit", GetAudit},
  });
  return kRoutes;
}

}  // namespace capfence
