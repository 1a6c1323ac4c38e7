// status, doctor and key.
#include "base/text.h"
#include "cli/commands.h"
#include "kernel/doctor.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

json::object FindingObject(const Finding& finding) {
  json::object object;
  object["check"] = finding.check;
  object["ok"] = finding.ok;
  object["detail"] = Printable(finding.detail);
  if (!finding.ok) object["fix"] = Printable(finding.fix);
  return object;
}

}  // namespace

Result<Report> Status(const Client& client) {
  CF_ASSIGN(const v1::Status status, Unwrap(client.typed().GetStatus()));
  const bool broken =
      !status.sandbox() && JsonOf(status).contains("enforcing") && !status.enforcing();
  return Report{JsonOf(status),
                ShowFields(JsonOf(status), {"version", "kernel", "enforcing", "sandbox", "epoch",
                                            "fence", "sandboxes", "capabilities", "scopes", "tasks",
                                            "lost_records", "path_caches", "pin_dir", "audit_log"}),
                broken ? TraitsOf(Code::kUnsupportedHost).exit_status : 0};
}

Report Doctor(const Arguments& arguments) {
  const std::vector<Finding> findings = Diagnose(arguments.pin_dir);
  const Result<> verdict = RequireAll(findings);
  Report report;
  if (!verdict) {
    report.object = ErrorObject(verdict.error());
    report.exit_status = TraitsOf(verdict.error().code).exit_status;
  }
  Table table(LongWords::kKeep);
  json::array checks;
  for (const Finding& finding : findings) {
    checks.push_back(FindingObject(finding));
    const Cell verdict_cell = finding.ok ? Cell{"ok", Tone::kGood} : Cell{"FAILED", Tone::kBad};
    table.AddCells({verdict_cell, {finding.check}, {finding.detail}});
    if (!finding.fix.empty()) table.Add({"", "", "fix: " + finding.fix});
  }
  report.object["ok"] = verdict.has_value();
  report.object["checks"] = std::move(checks);
  report.text = table.Render();
  return report;
}

Result<Report> ListKeys(const Client& client) {
  CF_ASSIGN(const v1::KeyList list, Unwrap(client.typed().ListKeys()));
  return Report{JsonOf(list), ShowList(JsonOf(list), "keys", {"key", "signs"})};
}

Result<Report> ChangeKeys(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const v1::KeyChange reply,
            Unwrap(arguments.key ? client.typed().RetireKey(*arguments.key)
                                 : client.typed().RotateKey()));
  return Report{JsonOf(reply), fmt::format("{} key {} at fence {}.\n",
                                           arguments.key ? "Retired" : "Now signing with",
                                           reply.key(), reply.fence())};
}

}  // namespace capfence::cli
