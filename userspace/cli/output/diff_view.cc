#include "cli/output/diff_view.h"

#include "base/text.h"
#include "cli/output/report.h"
#include "client/internals.h"

namespace capfence::cli {
namespace {

// A long list of names is for --json.
std::string FirstFew(v1::Strings names) {
  constexpr size_t kMost = 20;
  if (names.size() <= kMost) return Join(names);
  const size_t more = names.size() - kMost;
  names.resize(kMost);
  return fmt::format("{} and {} more", Join(names), more);
}

std::string RuleText(const v1::Rule& rule) {
  if (!rule.allowed()) return "not allowed";
  std::vector<std::string> parts;
  for (const std::string_view key : {"allow", "deny", "requires"}) {
    const std::string items = Join(rule.Texts(key));
    if (!items.empty()) parts.push_back(fmt::format("{} {}", key, items));
  }
  return parts.empty() ? "allowed" : Join(parts, "; ");
}

std::string PartsText(const std::vector<v1::Part>& parts) {
  std::vector<std::string> texts;
  for (const v1::Part& part : parts) {
    std::string& text = texts.emplace_back(Join(part.scopes()));
    if (!part.except().empty()) text += " except " + Join(part.except());
    if (part.cut()) text += " (list cut)";
  }
  return Join(texts, "; ");
}

std::string ChangeText(const v1::ClassChange& change) {
  const Screen& screen = Screen::Standard();
  std::string effect = change.narrows() ? "narrows" : "widens";
  if (change.narrows() && change.widens()) effect += " and widens";
  const std::string whom = change.group() == "*" ? "groups without rules of their own"
                                                 : "group " + Printable(change.group());
  std::string text = fmt::format("{} {} for {} ({})\n  {}\n  {}\n", Printable(change.class_name()),
                                 screen.Paint(effect, Tone::kStrong), whom,
                                 Count(change.sandboxes(), "sandbox", "sandboxes"),
                                 screen.Paint("- " + RuleText(change.before()), Tone::kBad),
                                 screen.Paint("+ " + RuleText(change.after()), Tone::kGood));
  const std::string lost = PartsText(change.loses());
  return lost.empty() ? text : fmt::format("{}  no longer allowed: {}\n", text, lost);
}

std::string LossText(const v1::Loss& loss) {
  if (!loss.missing().empty()) return "all, until it can use " + Join(loss.missing());
  std::string parts = loss.base() && loss.whole() ? "(base)" : PartsText(loss.loses());
  if (!loss.whole()) return parts;
  return parts.empty() ? "all" : "all: " + parts;
}

std::string LossesText(const v1::Diff& diff) {
  const std::vector<v1::Loss> losses = diff.losses();
  Table table;
  table.Add({"ID", "HOLDER", "GROUP", "CLASS", "LOSES"}, Tone::kStrong);
  for (const v1::Loss& loss : losses) {
    table.Add({loss.capability(), loss.holder(), loss.group(), loss.class_name(), LossText(loss)});
  }
  std::string text =
      fmt::format("\nIf it is applied, {} of {} would lose access:\n{}",
                  Count(diff.losing_capabilities(), "capability", "capabilities"),
                  Count(diff.losing_sandboxes(), "sandbox", "sandboxes"), table.Render());
  if (diff.losses_cut())
    text += fmt::format("The list is cut after the first {}.\n", losses.size());
  return text;
}

}  // namespace

std::string DiffText(const v1::Diff& diff) {
  std::string text;
  for (const v1::ClassChange& change : diff.classes()) text += ChangeText(change);
  text += ShowFields(JsonOf(diff), {"syscalls_added", "syscalls_removed", "profiles_changed"});
  text = text.empty() ? fmt::format("No change from epoch {}.\n", diff.epoch())
                      : fmt::format("Against epoch {}:\n{}", diff.epoch(), text);
  // These go by each sandbox's own epoch, so even a file with no change can have them.
  if (diff.losing_capabilities() != 0) {
    text += LossesText(diff);
  } else if (!diff.classes().empty()) {
    text += "\nNo live capability would lose access.\n";
  }
  if (const v1::Strings stale = diff.stale_sandboxes(); !stale.empty()) {
    text += fmt::format("\nIf it is only published, these go stale: {}\n", FirstFew(stale));
  }
  return text;
}

}  // namespace capfence::cli
