// capfence why, and the two ways in which an agent learns the same: capfence mcp and capfence hook.
#include "base/inside.h"
#include "base/text.h"
#include "cli/agents/hook.h"
#include "cli/agents/mcp.h"
#include "cli/commands/root.h"
#include "client/call.h"
#include "protocol/audit.h"

namespace capfence::cli {
namespace {

struct WhyFlags {
  std::string sandbox;
};

std::string DenialText(const protocol::Denial& denial) {
  std::string text =
      fmt::format("{}{}: {} ({}), {}at {}\n  {}\n  Retry: {}\n", Printable(denial.sandbox),
                  denial.mode == "learn" ? " (learning)" : "", Printable(denial.errno_name),
                  Printable(denial.reason),
                  denial.count > 1 ? fmt::format("{} times, last ", denial.count) : "",
                  Printable(denial.time), Printable(denial.explanation),
                  denial.retry ? "yes" : "no, it would fail again as things stand");
  if (denial.ask && IsInSandbox())
    text += fmt::format("  To ask for it: {}\n", Printable(*denial.ask));
  if (denial.command) {
    text += fmt::format("  Fix, for the {}: {}\n", Printable(denial.run_by.value_or("-")),
                        Printable(*denial.command));
  } else if (denial.flags) {
    text += fmt::format("  Fix: run it again with {}\n", Printable(*denial.flags));
  }
  return text;
}

Result<Report> ExplainDenials(const Context& context, const WhyFlags& flags) {
  CF_ASSIGN(const auto reply,
            Call(context.client, protocol::kListDenials, {IfGiven(flags.sandbox)}));
  std::string text;
  for (const protocol::Denial& denial : reply.denials) {
    text += (text.empty() ? "" : "\n") + DenialText(denial);
  }
  if (reply.audit_stuck) {
    text += "The audit log can't be written, so the latest denials are not known yet.\n";
  } else if (text.empty()) {
    text =
        "capfence has no recent denial to explain. If a call failed, look at the file's own "
        "permissions.\n";
  }
  return Report{reply.json, std::move(text)};
}

}  // namespace

Command WhyCommand() {
  const auto flags = std::make_shared<WhyFlags>();
  return {"why",
          "Explain the latest denials, and what would mend each",
          "agent",
          Bind(ExplainDenials, flags),
          {{"NAME", &flags->sandbox, false}}};
}

Command McpCommand() {
  return {"mcp", "Serve why, ask and sub-agents as MCP tools, on standard input and output", "",
          ServeMcp};
}

Command HookCommand() {
  return {"hook", "As an agent's hook after each tool call, tell its model of new denials",
          "<event.json", ReportNewDenials};
}

}  // namespace capfence::cli
