// capfence status, metrics and doctor: the health of the daemon and of this machine.
#include "protocol/status.h"

#include "base/text.h"
#include "cli/commands/root.h"
#include "client/call.h"
#include "kernel/doctor.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

struct DoctorFlags {
  std::string pin_dir = "/sys/fs/bpf/capfence";
};

Result<Report> ShowStatus(const Context& context) {
  CF_ASSIGN(const auto status, Call(context.client, protocol::kGetStatus));
  const bool enforcing = status.enforcing.value_or(true);  // A sandbox is not told.
  return Report{
      status.json,
      ShowFields(status.json, {"version", "kernel", "enforcing", "sandbox", "group", "epoch",
                               "fence", "sandboxes", "capabilities", "scopes", "tasks",
                               "lost_records", "path_caches", "pin_dir", "audit_log"}),
      enforcing ? 0 : TraitsOf(Code::kUnsupportedHost).exit_status};
}

Result<Report> ShowMetrics(const Context& context) {
  CF_ASSIGN(const std::string text, FetchText(context.client, protocol::kGetMetrics.path));
  return Report{{{"metrics", text}}, text};
}

Result<Report> CheckMachine(const Context&, const DoctorFlags& flags) {
  const std::vector<Finding> findings = Diagnose(flags.pin_dir);
  const Result<> verdict = RequireAll(findings);
  Report report;
  if (!verdict) {
    report.object = ErrorObject(verdict.error());
    report.exit_status = TraitsOf(verdict.error().code).exit_status;
  }
  Table table(LongWords::kKeep);
  json::array checks;
  for (const Finding& finding : findings) {
    json::object check = {
        {"check", finding.check}, {"ok", finding.ok}, {"detail", Printable(finding.detail)}};
    if (!finding.ok) check["fix"] = Printable(finding.fix);
    checks.push_back(std::move(check));
    const Cell verdict_cell = finding.ok ? Cell{"ok", Tone::kGood} : Cell{"FAILED", Tone::kBad};
    table.AddCells({verdict_cell, {finding.check}, {finding.detail}});
    if (!finding.fix.empty()) table.Add({"", "", "fix: " + finding.fix});
  }
  report.object["ok"] = verdict.has_value();
  report.object["checks"] = std::move(checks);
  report.text = table.Render();
  return report;
}

}  // namespace

Command StatusCommand() {
  return {"status", "Show the daemon's epoch, fence and counts", "--json", ShowStatus};
}

Command MetricsCommand() {
  return {"metrics", "Print the daemon's metrics, for Prometheus", "", ShowMetrics};
}

Command DoctorCommand() {
  const auto flags = std::make_shared<DoctorFlags>();
  return {.name = "doctor",
          .summary = "Check that this machine can enforce, with no daemon",
          .run = Bind(CheckMachine, flags),
          .options = {{"--pin-dir", "DIR", &flags->pin_dir, "The daemon's --pin-dir"}}};
}

}  // namespace capfence::cli
