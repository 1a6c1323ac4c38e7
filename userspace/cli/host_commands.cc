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
  CF_ASSIGN(json::object status, client.Get(Target("/v1/status")));
  std::string text =
      ShowFields(status, {"version", "kernel", "epoch", "fence", "sandboxes", "capabilities",
                          "scopes", "tasks", "lost_records", "pin_dir", "audit_log"});
  return Report{std::move(status), std::move(text)};
}

Report Doctor(const Arguments& arguments) {
  const std::vector<Finding> findings = Diagnose(arguments.pin_dir);
  const Result<> verdict = RequireAll(findings);
  Report report;
  if (!verdict) {
    report.object = ErrorObject(verdict.error());
    report.exit_status = TraitsOf(verdict.error().code).exit_status;
  }
  Table table;
  json::array checks;
  for (const Finding& finding : findings) {
    checks.push_back(FindingObject(finding));
    table.Add({finding.ok ? "ok" : "FAILED", finding.check, finding.detail});
    if (!finding.fix.empty()) table.Add({"", "", "fix: " + finding.fix});
  }
  report.object["ok"] = verdict.has_value();
  report.object["checks"] = std::move(checks);
  report.text = table.Render();
  return report;
}

Result<Report> ListKeys(const Client& client) {
  CF_ASSIGN(json::object reply, client.Get(Target("/v1/keys")));
  std::string text = ShowList(reply, "keys", {"key", "signs"});
  return Report{std::move(reply), std::move(text)};
}

Result<Report> ChangeKeys(const Client& client, const Arguments& arguments) {
  Target keys("/v1/keys");
  CF_ASSIGN(json::object reply, arguments.key
                                    ? client.Delete(keys.Segment(std::to_string(*arguments.key)))
                                    : client.Post(keys, {}));
  std::string text =
      fmt::format("{} key {} at fence {}.\n", arguments.key ? "Retired" : "Now signing with",
                  Show(reply, "key"), Show(reply, "fence"));
  return Report{std::move(reply), std::move(text)};
}

}  // namespace capfence::cli
