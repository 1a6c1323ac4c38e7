#include "cli/why.h"

#include "cli/commands.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

Result<json::object> FetchDenials(const Client& client, const std::string& sandbox) {
  return client.Get(Target("/v1/denials").Query("sandbox", sandbox));
}

std::string Paragraph(const json::object& denial) {
  const uint64_t count = NumberAt(denial, "count");
  std::string text =
      fmt::format("{}{}: {} ({}), {}at {}\n  {}\n  Retry: {}\n", Show(denial, "sandbox"),
                  StringAt(denial, "mode") == "learn" ? " (learning)" : "", Show(denial, "errno"),
                  Show(denial, "reason"), count > 1 ? fmt::format("{} times, last ", count) : "",
                  Show(denial, "time"), Show(denial, "explanation"),
                  FlagAt(denial, "retry") ? "yes" : "no, it would fail again as things stand");
  if (!StringAt(denial, "command").empty()) {
    text += fmt::format("  Fix, for the {}: {}\n", Show(denial, "run_by"), Show(denial, "command"));
  } else if (!StringAt(denial, "flags").empty()) {
    text += fmt::format("  Fix: run it again with {}\n", Show(denial, "flags"));
  }
  return text;
}

}  // namespace

Result<Report> Why(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(json::object reply, FetchDenials(client, arguments.sandbox));
  std::string text;
  for (const json::object* denial : ObjectsAt(reply, "denials")) {
    text += (text.empty() ? "" : "\n") + Paragraph(*denial);
  }
  if (FlagAt(reply, "audit_stuck")) {
    text += "The audit log can't be written, so the latest denials are not known yet.\n";
  } else if (text.empty()) {
    text =
        "capfence has no recent denial to explain. If a call failed, look at the file's own "
        "permissions.\n";
  }
  return Report{std::move(reply), std::move(text)};
}

std::string DenialSummary(const Client& client, const std::string& sandbox) {
  constexpr size_t kShown = 3;
  const json::object reply = FetchDenials(client, sandbox).value_or(json::object());
  const std::vector<const json::object*> denials = ObjectsAt(reply, "denials");
  if (denials.empty()) return "";
  std::string text = "capfence: the latest denials were:\n";
  for (const json::object* denial : std::span(denials).first(std::min(kShown, denials.size()))) {
    text += fmt::format("  {}\n", Show(*denial, "explanation"));
    if (!StringAt(*denial, "flags").empty()) {
      text += fmt::format("    Run it again with {}\n", Show(*denial, "flags"));
    }
  }
  if (denials.size() > kShown) text += fmt::format("  `capfence why {}` has more.\n", sandbox);
  return text;
}

Result<Report> Metrics(const Client& client) {
  CF_ASSIGN(std::string text, client.GetText(Target("/metrics")));
  return Report{{{"metrics", text}}, text};
}

}  // namespace capfence::cli
