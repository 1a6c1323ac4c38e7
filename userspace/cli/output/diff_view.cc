#include "cli/output/diff_view.h"

#include "base/text.h"
#include "cli/output/report.h"

namespace capfence::cli {
namespace {

// --json gives the whole list.
std::string FirstFew(protocol::Strings names) {
  constexpr size_t kMost = 20;
  if (names.size() <= kMost) return Join(names);
  const size_t more = names.size() - kMost;
  names.resize(kMost);
  return fmt::format("{} and {} more", Join(names), more);
}

std::string RuleText(const protocol::Rule& rule) {
  if (!rule.allowed) return "not allowed";
  std::vector<std::string> parts;
  if (!rule.allow.empty()) parts.push_back("allow " + Join(rule.allow));
  if (!rule.deny.empty()) parts.push_back("deny " + Join(rule.deny));
  if (!rule.prerequisites.empty()) parts.push_back("requires " + Join(rule.prerequisites));
  return parts.empty() ? "allowed" : Join(parts, "; ");
}

std::string PartsText(const std::vector<protocol::Part>& parts) {
  std::vector<std::string> texts;
  for (const protocol::Part& part : parts) {
    std::string& text = texts.emplace_back(Join(part.scopes));
    if (!part.except.empty()) text += " except " + Join(part.except);
    if (part.cut) text += " (list cut)";
  }
  return Join(texts, "; ");
}

std::string ChangeText(const protocol::ClassChange& change) {
  const Screen& screen = Screen::Standard();
  std::string effect = change.narrows ? "narrows" : "widens";
  if (change.narrows && change.widens) effect += " and widens";
  const std::string whom = change.group == "*" ? "groups without rules of their own"
                                               : "group " + Printable(change.group);
  std::string text = fmt::format("{} {} for {} ({})\n  {}\n  {}\n", Printable(change.cls),
                                 screen.Paint(effect, Tone::kStrong), whom,
                                 Count(change.sandboxes, "sandbox", "sandboxes"),
                                 screen.Paint("- " + RuleText(change.before), Tone::kBad),
                                 screen.Paint("+ " + RuleText(change.after), Tone::kGood));
  const std::string lost = PartsText(change.loses);
  return lost.empty() ? text : fmt::format("{}  no longer allowed: {}\n", text, lost);
}

std::string LossText(const protocol::Loss& loss) {
  if (!loss.missing.empty()) return "all, until it can use " + Join(loss.missing);
  std::string parts = loss.base && loss.whole ? "(base)" : PartsText(loss.loses);
  if (!loss.whole) return parts;
  return parts.empty() ? "all" : "all: " + parts;
}

std::string LossesText(const protocol::Diff& diff) {
  Table table;
  table.Add({"ID", "HOLDER", "GROUP", "CLASS", "LOSES"}, Tone::kStrong);
  for (const protocol::Loss& loss : diff.losses) {
    table.Add({loss.capability, loss.holder, loss.group, loss.cls, LossText(loss)});
  }
  std::string text =
      fmt::format("\nIf it is applied, {} of {} would lose access:\n{}",
                  Count(diff.losing_capabilities, "capability", "capabilities"),
                  Count(diff.losing_sandboxes, "sandbox", "sandboxes"), table.Render());
  if (diff.losses_cut)
    text += fmt::format("The list is cut after the first {}.\n", diff.losses.size());
  return text;
}

}  // namespace

std::string DiffText(const Reply<protocol::Diff>& diff) {
  std::string text;
  for (const protocol::ClassChange& change : diff.classes) text += ChangeText(change);
  text += ShowFields(diff.json, {"syscalls_added", "syscalls_removed", "profiles_changed"});
  text = text.empty() ? fmt::format("No change from epoch {}.\n", diff.epoch)
                      : fmt::format("Against epoch {}:\n{}", diff.epoch, text);
  // Losses are measured from each sandbox's own epoch, so even an unchanged file can have some.
  if (diff.losing_capabilities != 0) {
    text += LossesText(diff);
  } else if (!diff.classes.empty()) {
    text += "\nNo live capability would lose access.\n";
  }
  if (!diff.stale_sandboxes.empty()) {
    text += fmt::format("\nIf it is only published, these go stale: {}\n",
                        FirstFew(diff.stale_sandboxes));
  }
  return text;
}

}  // namespace capfence::cli
