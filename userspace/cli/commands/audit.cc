// capfence audit
#include "protocol/audit.h"

#include <sys/stat.h>
#include <sys/utsname.h>

#include <chrono>
#include <functional>
#include <thread>

#include "audit/record.h"
#include "audit/verify.h"
#include "audit/wording.h"
#include "base/text.h"
#include "cli/commands/root.h"
#include "client/call.h"
#include "protocol/status.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

constexpr std::chrono::milliseconds kFollowInterval{100};
constexpr const char* kDefaultLogFolder = "/var/log/capfence";

struct AuditFlags {
  std::string sandbox, group, format, path;
  std::optional<uint64_t> after;
  bool follow = false;
};

using RecordFormat = std::function<std::string(const json::object&)>;

Result<RecordFormat> ChooseFormat(const std::string& name, bool as_json) {
  if (name == "json" || (name.empty() && as_json)) return RecordFormat(audit::InertJson);
  if (name == "ocsf") {
    utsname system{};
    uname(&system);
    return RecordFormat([host = Escape(system.nodename)](const json::object& record) {
      return audit::InertJson(audit::ToOcsf(record, host));
    });
  }
  if (!name.empty() && name != "text") {
    return Fail(Code::kBadRequest, "--format is text, json or ocsf, not {}", Quote(name));
  }
  if (as_json) return Fail(Code::kBadRequest, "--json and --format text exclude each other");
  return RecordFormat(audit::TextLine);
}

// With `waits`, it tries again until a daemon that has stopped comes back.
Result<Reply<protocol::AuditPage>> FetchPage(const v1::Client& client,
                                             const protocol::AuditQuery& query, bool waits) {
  auto page = Call(client, protocol::kReadAudit, query);
  for (bool told = false; waits && !page && page.error().code == Code::kNoDaemon; told = true) {
    if (!told) PrintToStderr("capfence: the daemon has gone; waiting for it\n");
    std::this_thread::sleep_for(kFollowInterval);
    page = Call(client, protocol::kReadAudit, query);
  }
  return page;
}

Result<audit::Verification> VerifyPath(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return FailErrno("open {}", path);
  if (!S_ISDIR(status.st_mode)) return audit::VerifyFile(path);
  return audit::VerifyLog(path + (path.ends_with('/') ? "" : "/") + "audit.jsonl");
}

// A running daemon says where its log is and what the last record is, so a cut-off end is noticed.
Result<audit::Verification> VerifyOwnLog(const v1::Client& client) {
  const auto status = Call(client, protocol::kGetStatus);
  if (!status && status.error().code == Code::kNoDaemon) return VerifyPath(kDefaultLogFolder);
  if (!status) return Failure(status.error());
  CF_ASSIGN(const auto end, Call(client, protocol::kReadAudit, {.after = UINT64_MAX}));
  return audit::VerifyLog(Unescape(status->audit_log.value_or("")),
                          audit::Head{end.last, end.head});
}

Report ReportFlaw(const audit::Flaw& flaw) {
  const std::string file = Escape(flaw.file);
  const std::string detail = fmt::format(
      "{}:{}: {} {}", file, flaw.line,
      flaw.seq == 0 ? "the first record" : fmt::format("record {}", flaw.seq), flaw.problem);
  Report report{
      ErrorObject(
          {Code::kForged, detail, {{"seq", flaw.seq}, {"file", file}, {"line", flaw.line}}}),
      fmt::format("The chain is broken at {}\n", Printable(detail)),
      TraitsOf(Code::kForged).exit_status};
  report.object["ok"] = false;
  return report;
}

Report ReportIntact(const audit::Verification& chain) {
  std::string text = fmt::format("Records {} to {} are intact, in {}.\n", chain.first_seq,
                                 chain.head.seq, Count(chain.files, "file", "files"));
  if (chain.torn_lines > 0) {
    text += fmt::format("Skipped {}.\n", Count(chain.torn_lines, "torn line", "torn lines"));
  }
  return {json::object{{"ok", true},
                       {"first", chain.first_seq},
                       {"last", chain.head.seq},
                       {"head", chain.head.hash},
                       {"files", chain.files},
                       {"torn_lines", chain.torn_lines}},
          fmt::format("{}Head: {}\n", text, chain.head.hash)};
}

Result<Report> PrintAudit(const Context& context, const AuditFlags& flags) {
  CF_ASSIGN(const RecordFormat format, ChooseFormat(flags.format, context.as_json));
  uint64_t after = flags.after.value_or(0);
  // Without --follow it stops where the log ended at the first reply, even if the log keeps
  // growing.
  for (std::optional<uint64_t> end; flags.follow || !end || after < *end;) {
    const protocol::AuditQuery query{after, IfGiven(flags.sandbox), IfGiven(flags.group)};
    CF_ASSIGN(const auto page, FetchPage(context.client, query, flags.follow && end));
    if (after > page.last) {
      return Fail(Code::kNotFound, "there is no record {}: the log ends at {}", after, page.last);
    }
    std::string lines;
    for (const json::value& record : page.records) {
      if (record.is_object()) lines += format(record.get_object()) + '\n';
    }
    CF_TRY(Print(lines));
    after = page.next;
    end = end.value_or(page.last);
    if (flags.follow && after == page.last) std::this_thread::sleep_for(kFollowInterval);
  }
  return Report{.printed = true};
}

Result<Report> VerifyAudit(const Context& context, const AuditFlags& flags) {
  CF_ASSIGN(const audit::Verification chain,
            flags.path.empty() ? VerifyOwnLog(context.client) : VerifyPath(flags.path));
  return chain.flaw ? ReportFlaw(*chain.flaw) : ReportIntact(chain);
}

}  // namespace

Command AuditCommand() {
  const auto flags = std::make_shared<AuditFlags>();
  const Options options = {
      {"--follow", "", &flags->follow, "Keep printing records as they come"},
      {"--sandbox", "NAME", &flags->sandbox, "Only this sandbox"},
      {"--group", "GROUP", &flags->group, "Only this group"},
      {"--after", "SEQ", &flags->after, "Only records after this one"},
      {"--format", "FORMAT", &flags->format, "text, json or ocsf (default: text)"},
  };
  std::vector<Command> commands = {
      {"verify",
       "Check the log's hash chain, with no daemon",
       "/var/log/capfence",
       Bind(VerifyAudit, flags),
       {{"PATH", &flags->path, false}}},
  };
  return {.name = "audit",
          .summary = "Print the audit log",
          .example = "--follow --sandbox agent",
          .run = Bind(PrintAudit, flags),
          .options = options,
          .subcommands = std::move(commands)};
}

}  // namespace capfence::cli
