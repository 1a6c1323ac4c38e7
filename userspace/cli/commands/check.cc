// capfence check
#include "base/text.h"
#include "cli/commands/root.h"
#include "cli/flags/scopes.h"
#include "client/call.h"
#include "protocol/sandboxes.h"

namespace capfence::cli {
namespace {

struct CheckFlags {
  std::string sandbox, cls, object;
};

std::string VerdictText(const protocol::Verdict& verdict) {
  const Screen& screen = Screen::Standard();
  std::string subject = Printable(verdict.cls);
  if (verdict.object) subject += " " + Printable(*verdict.object);
  const std::string capability = Printable(verdict.capability.value_or(""));
  if (verdict.allowed) {
    return fmt::format("{}: {}, {}\n", screen.Paint("allowed", Tone::kGood), subject,
                       capability.empty() ? "with no capability" : "by " + capability);
  }
  return fmt::format(
      "{}: {}, with {} ({}{})\n{}\n", screen.Paint("denied", Tone::kBad), subject,
      Printable(verdict.errno_name.value_or("")), Printable(verdict.reason.value_or("")),
      capability.empty() ? "" : ": " + capability,
      verdict.grantable ? "A grant could change that." : "No grant can change that.");
}

Result<Report> CheckAccess(const Context& context, const CheckFlags& flags) {
  CF_ASSIGN(const Class cls, ParseClass(flags.cls));
  CF_ASSIGN(const std::string object, ScopeText(Only(cls), flags.object));
  const protocol::CheckRequest request{{flags.sandbox}, std::string(NameOf(cls)), IfGiven(object)};
  CF_ASSIGN(const auto verdict, Call(context.client, protocol::kCheck, request));
  return Report{verdict.json, VerdictText(verdict), verdict.allowed ? 0 : 1};
}

}  // namespace

Command CheckCommand() {
  const auto flags = std::make_shared<CheckFlags>();
  return {"check",
          "Say what the kernel would answer a sandbox, and why",
          "agent fs:write /srv/notes.txt",
          Bind(CheckAccess, flags),
          {{"NAME", &flags->sandbox}, {"CLASS", &flags->cls}, {"OBJECT", &flags->object, false}}};
}

}  // namespace capfence::cli
