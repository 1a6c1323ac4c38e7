#include "cli/output/request_views.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "cli/output/report.h"

namespace capfence::cli {
namespace {

// A character beyond ASCII counts as two columns, since terminals disagree on their widths.
std::string Marked(std::string_view mark, std::string_view text, const Screen& screen) {
  const bool is_ascii = std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; });
  const size_t columns =
      std::clamp<size_t>(screen.width != 0 ? screen.width : 80, 20, 100) - mark.size() - 1;
  std::string lines;
  for (const std::string_view line : Wrap(text, is_ascii ? columns : columns / 2))
    lines += fmt::format("{}{}\n", mark, line);
  return lines;
}

// Spaces could push the end of a path out of sight.
std::string ScopeLine(const std::string& scope) {
  std::string text;
  for (const char c : Printable(scope))
    text += c == ' ' && text.ends_with(' ') ? std::string("\\x20") : std::string(1, c);
  return text;
}

std::string OneSpaced(std::string text) {
  text.erase(std::ranges::unique(text, [](char a, char b) { return a == ' ' && b == ' '; }).begin(),
             text.end());
  return text;
}

std::string_view WordsFor(const std::string& warning) {
  static const std::map<std::string, std::string_view> kWords = {
      {"left_out", "This was left out of the sandbox's grants on purpose."},
      {"credentials", "This may hold keys or passwords."},
      {"runs_outside", "What it writes here would run outside the sandbox."}};
  const auto found = kWords.find(warning);
  return found != kWords.end() ? found->second : "The daemon warns of this.";
}

}  // namespace

std::string RequestText(const protocol::AccessRequest& request, const Screen& screen) {
  std::string text = screen.Paint(fmt::format("Request {}", request.id), Tone::kStrong) +
                     fmt::format(" from {}{}, {}, at {}\n  It asks for {}{}\n",
                                 Printable(request.sandbox), request.parent ? " to its parent" : "",
                                 Printable(request.state), Printable(request.asked_at),
                                 Printable(request.cls), request.scopes.empty() ? "" : " on:");
  for (size_t i = 0; i < request.scopes.size(); ++i)
    text += Marked(fmt::format("    {}| ", i + 1), ScopeLine(request.scopes[i]), screen);
  for (const std::string& warning : request.warnings)
    text +=
        "  " + screen.Paint(fmt::format("Careful: {}", WordsFor(warning)), Tone::kWarning) + "\n";
  if (!request.reason.empty())
    text += "  Its own words, which nothing has checked:\n" +
            Marked("     > ", OneSpaced(Printable(request.reason)), screen);
  if (request.answer)
    text += "  The answer:\n" + Marked("     > ", OneSpaced(Printable(*request.answer)), screen);
  return text;
}

std::string OutcomeText(const protocol::AccessRequest& request) {
  const std::string answer =
      request.answer ? fmt::format(" The answer was: {}", Printable(*request.answer)) : "";
  if (request.state == "approved") {
    return fmt::format(
        "Request {} is approved{}. Try again now: nothing needs a restart.{}\n", request.id,
        request.granted_scopes.empty() ? "" : ", for " + Join(request.granted_scopes), answer);
  }
  if (request.state == "denied")
    return fmt::format("Request {} is denied, so do without it.{}\n", request.id, answer);
  return fmt::format(
      "Request {0} is pending. {1} can approve it with: capfence request approve {0}\n", request.id,
      request.parent ? "The parent sandbox" : "In another terminal, the sandbox's owner");
}

}  // namespace capfence::cli
