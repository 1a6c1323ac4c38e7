#include <sys/stat.h>
#include <sys/utsname.h>

#include <chrono>
#include <functional>
#include <thread>

#include "audit/ocsf.h"
#include "audit/record.h"
#include "audit/verify.h"
#include "audit/wording.h"
#include "base/text.h"
#include "cli/commands.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

constexpr std::chrono::milliseconds kFollowInterval{100};
constexpr const char* kDefaultLogFolder = "/var/log/capfence";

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

// Once the daemon has answered, a follower waits for it to come back.
Result<json::object> FetchPage(const Client& client, const Target& target, bool patient) {
  Result<json::object> page = client.Get(target);
  for (bool told = false; patient && !page && page.error().code == Code::kNoDaemon; told = true) {
    if (!told) PrintToStderr("capfence: the daemon has gone; waiting for it\n");
    std::this_thread::sleep_for(kFollowInterval);
    page = client.Get(target);
  }
  return page;
}

Result<audit::Verification> VerifyPath(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return FailErrno("open {}", path);
  if (!S_ISDIR(status.st_mode)) return audit::VerifyFile(path);
  return audit::VerifyLog(path + (path.ends_with('/') ? "" : "/") + "audit.jsonl");
}

// A daemon that is running knows where its log is, and how it must end.
Result<audit::Verification> VerifyOwnLog(const Client& client) {
  const Result<json::object> status = client.Get(Target("/v1/status"));
  if (!status && status.error().code == Code::kNoDaemon) return VerifyPath(kDefaultLogFolder);
  if (!status) return Failure(status.error());
  CF_ASSIGN(const json::object end,
            client.Get(Target("/v1/audit").Query("after", std::to_string(UINT64_MAX))));
  return audit::VerifyLog(Unescape(StringAt(*status, "audit_log")),
                          audit::Head{NumberAt(end, "last"), std::string(StringAt(end, "head"))});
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

}  // namespace

Result<> StreamAudit(const Client& client, const Arguments& arguments, bool as_json) {
  CF_ASSIGN(const RecordFormat format, ChooseFormat(arguments.format, as_json));
  uint64_t after = arguments.after.value_or(0);
  // Without --follow it stops where the log ended at first, even if the log outruns it.
  for (std::optional<uint64_t> end; arguments.follow || !end || after < *end;) {
    Target target("/v1/audit");
    target.Query("after", std::to_string(after));
    target.Query("sandbox", arguments.sandbox).Query("group", arguments.group);
    CF_ASSIGN(const json::object page, FetchPage(client, target, arguments.follow && end));
    const uint64_t last = NumberAt(page, "last");
    if (after > last) {
      return Fail(Code::kNotFound, "there is no record {}: the log ends at {}", after, last);
    }
    std::string lines;
    for (const json::object* record : ObjectsAt(page, "records")) lines += format(*record) + '\n';
    CF_TRY(Print(lines));
    after = NumberAt(page, "next");
    end = end.value_or(last);
    if (arguments.follow && after == last) std::this_thread::sleep_for(kFollowInterval);
  }
  return {};
}

Result<Report> VerifyAudit(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const audit::Verification chain,
            arguments.file.empty() ? VerifyOwnLog(client) : VerifyPath(arguments.file));
  return chain.flaw ? ReportFlaw(*chain.flaw) : ReportIntact(chain);
}

}  // namespace capfence::cli
