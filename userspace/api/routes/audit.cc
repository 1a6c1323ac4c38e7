#include "protocol/audit.h"

#include "api/route.h"
#include "api/views.h"
#include "controller/denials/advice_text.h"

namespace capfence {
namespace {

// Looks through only a few pages for a match, since the daemon serves nobody else meanwhile.
Result<std::string> NextLines(const AuditLog& log, AuditQuery& query) {
  constexpr int kMostPages = 4;
  std::string lines;
  for (int pages = 0; pages < kMostPages && lines.empty(); ++pages) {
    CF_ASSIGN(const AuditPage page, log.Read(query));
    query.after = page.next;
    for (const boost::json::value& record : page.records) {
      lines += audit::InertJson(record.get_object()) + '\n';
    }
  }
  return lines;
}

// A follower that is ahead of the log would miss records without knowing.
Result<AnyReply> Follow(const AuditLog& log, AuditQuery query) {
  if (query.after > log.written().seq) {
    return Fail(Code::kNotFound, "there is no record {}: the log ends at {}", query.after,
                log.written().seq);
  }
  auto stream = [&log, position = std::move(query)]() mutable { return NextLines(log, position); };
  return AnyReply{
      .raw = HttpReply{.content_type = "application/x-ndjson", .stream = std::move(stream)}};
}

Reply<protocol::AuditPage> ReadAudit(const Call& call, const protocol::AuditQuery& request) {
  const AuditLog& log = call.backend.log;
  AuditQuery query{request.after.value_or(0), request.sandbox, request.group, call.actor.owner()};
  if (query.sandbox) query.sandbox = FullName(call.actor, *query.sandbox);
  call.controller.denials.BringLogUpToDate(May(call.actor, Action::kAdminister));
  if (request.follow) return Follow(log, query);
  CF_ASSIGN(AuditPage page, log.Read(query));
  return protocol::AuditPage{
      {std::move_iterator(page.records.begin()), std::move_iterator(page.records.end())},
      page.next,
      page.more,
      log.written().seq,
      log.written().hash};
}

// One that has lately ended will do too.
Result<std::optional<SandboxId>> FindDenied(const Call& call,
                                            const std::optional<std::string>& name) {
  if (!name) return std::nullopt;
  const Result<const Sandbox*> live = FindSandbox(call.graph, call.actor, *name);
  if (live) return (*live)->id;
  const auto ended =
      call.controller.denials.recent().FindEnded(call.actor, FullName(call.actor, *name));
  if (!ended) return Failure(live.error());
  return ended;
}

Reply<protocol::DenialList> ListDenials(const Call& call, const protocol::DenialQuery& query) {
  call.controller.denials.BringLogUpToDate(false);
  CF_ASSIGN(const std::optional<SandboxId> only, FindDenied(call, query.sandbox));
  protocol::DenialList list{.audit_stuck = call.backend.log.stuck()};
  for (const auto& [sandbox, denial] : call.controller.denials.recent().Latest(call.actor, only)) {
    const Remedy remedy =
        Advise(call.graph, call.controller.host_names, call.actor, *sandbox, *denial,
               call.controller.state.mirror.config().proxy_port, BootNow());
    const AdviceText advice = WordAdvice(*sandbox, *denial, remedy);
    list.denials.push_back({.sandbox = sandbox->name,
                            .sandbox_id = sandbox->id,
                            .mode = ModeOf(*sandbox),
                            .cls = denial->cls,
                            .object = denial->object,
                            .errno_name = denial->error,
                            .reason = std::string(NameOf(denial->reason)),
                            .capability = IdOrNull(denial->capability),
                            .pid = denial->pid,
                            .comm = denial->comm,
                            .count = denial->count,
                            .time = FormatTime(denial->time),
                            .explanation = advice.explanation,
                            .retry = remedy.retry,
                            .command = OrNull(advice.command),
                            .run_by = OrNull(advice.run_by),
                            .flags = OrNull(advice.flags),
                            .ask = OrNull(advice.ask)});
  }
  return list;
}

}  // namespace

Routes AuditRoutes() {
  return {Query(protocol::kReadAudit, Action::kOwn, ReadAudit),
          Query(protocol::kListDenials, Action::kSee, ListDenials)};
}

}  // namespace capfence
