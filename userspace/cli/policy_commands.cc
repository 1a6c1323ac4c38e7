#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/policy_imports.h"
#include "policy/parser.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

struct PolicyFile {
  std::string name;
  std::string text;
};

Result<PolicyFile> ReadPolicyFile(const std::string& path) {
  constexpr size_t kMostBytes = size_t{64} << 20;  // Only so that /dev/zero comes to an end.
  const std::string name = path == "-" ? "standard input" : Escape(path);
  Result<std::string> text =
      path == "-" ? ReadAll(STDIN_FILENO, name, kMostBytes) : ReadFile(path, kMostBytes);
  if (text) text = WithImports(*text, path, name);
  if (text) return PolicyFile{name, std::move(*text)};
  // A file that can't be read is the caller's mistake, not the machine's.
  if (text.error().code == Code::kSystem) text.error().code = Code::kBadRequest;
  return Failure(std::move(text.error()));
}

// JSON cannot carry a file that is not UTF-8, so its error has to be found here. The limits are
// the daemon's to apply, since its flags set them.
Result<json::object> PolicyRequest(const Arguments& arguments) {
  CF_ASSIGN(const PolicyFile file, ReadPolicyFile(arguments.file));
  CF_TRY(ParsePolicy(file.text,
                     {.file_name = file.name, .max_bytes = SIZE_MAX, .max_rules = SIZE_MAX}));
  json::object request;
  request["text"] = file.text;
  request["file"] = file.name;
  if (arguments.epoch) request["epoch"] = *arguments.epoch;
  return request;
}

template <typename Map>
json::array KeysOf(const Map& map) {
  json::array keys;
  for (const auto& entry : map) keys.emplace_back(entry.first);
  return keys;
}

std::string RuleText(const json::object& rule) {
  if (!FlagAt(rule, "allowed")) return "not allowed";
  std::vector<std::string> parts;
  for (const std::string_view key : {"allow", "deny", "requires"}) {
    const std::string items = Join(StringsAt(rule, key));
    if (!items.empty()) parts.push_back(fmt::format("{} {}", key, items));
  }
  return parts.empty() ? "allowed" : Join(parts, "; ");
}

std::string ClassChangeText(const json::object& change) {
  std::vector<std::string> effects;
  if (FlagAt(change, "narrows")) effects.emplace_back("narrows");
  if (FlagAt(change, "widens")) effects.emplace_back("widens");
  const std::string_view group = StringAt(change, "group");
  return fmt::format("{} {}{}\n  - {}\n  + {}\n", Show(change, "class"),
                     effects.empty() ? "changes" : Join(effects, " and "),
                     group.empty() || group == "*" ? "" : " for group " + Printable(group),
                     RuleText(ObjectAt(change, "before")), RuleText(ObjectAt(change, "after")));
}

std::string DiffText(const json::object& diff) {
  std::string text;
  for (const json::object* change : ObjectsAt(diff, "classes")) text += ClassChangeText(*change);
  text += ShowFields(diff,
                     {"syscalls_added", "syscalls_removed", "profiles_changed", "stale_sandboxes"});
  if (text.empty()) return fmt::format("No change from epoch {}.\n", Show(diff, "epoch"));
  return fmt::format("Against epoch {}:\n{}", Show(diff, "epoch"), text);
}

}  // namespace

Result<Report> CheckPolicy(const Arguments& arguments) {
  CF_ASSIGN(const PolicyFile file, ReadPolicyFile(arguments.file));
  CF_ASSIGN(const Policy policy, ParsePolicy(file.text, {.file_name = file.name}));
  json::array classes;
  for (const Class cls : kAllClasses) {
    if (policy.base[cls].allowed) classes.emplace_back(NameOf(cls));
  }
  json::object summary;
  summary["ok"] = true;
  summary["file"] = file.name;
  summary["classes"] = std::move(classes);
  summary["groups"] = KeysOf(policy.groups);
  summary["profiles"] = KeysOf(policy.profiles);
  std::string text = fmt::format("{} is valid.\n{}", Printable(file.name),
                                 ShowFields(summary, {"classes", "groups", "profiles"}));
  return Report{std::move(summary), std::move(text)};
}

Result<Report> DiffPolicy(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const json::object request, PolicyRequest(arguments));
  CF_ASSIGN(json::object diff, client.Post(Target("/v1/policy/diff"), request));
  std::string text = DiffText(diff);
  return Report{std::move(diff), std::move(text)};
}

Result<Report> PublishPolicy(const Client& client, const Arguments& arguments) {
  const bool apply = arguments.command == Command::kPolicyApply;
  CF_ASSIGN(json::object request, PolicyRequest(arguments));
  if (arguments.if_epoch) request["if_epoch"] = *arguments.if_epoch;
  request["apply"] = apply;
  request["force"] = arguments.force;
  request["keep_filters"] = arguments.keep_filters;
  CF_ASSIGN(json::object reply, client.Post(Target("/v1/epochs"), request));
  const std::string moved = Count(NumberAt(reply, "moved"), "sandbox", "sandboxes");
  std::string text =
      fmt::format("{} epoch {} at fence {}{}.\n", apply ? "Applied" : "Published",
                  Show(reply, "epoch"), Show(reply, "fence"), apply ? ", moving " + moved : "");
  return Report{std::move(reply), std::move(text)};
}

Result<Report> ListEpochs(const Client& client) {
  CF_ASSIGN(json::object reply, client.Get(Target("/v1/epochs")));
  std::string text = ShowList(reply, "epochs", {"epoch", "latest", "sandboxes", "published_at"});
  return Report{std::move(reply), std::move(text)};
}

// The text is a policy file, so that it can be edited and applied again.
Result<Report> ShowEpoch(const Client& client, const Arguments& arguments) {
  const std::string which = arguments.epoch ? std::to_string(*arguments.epoch) : "latest";
  CF_ASSIGN(json::object epoch, client.Get(Target("/v1/epochs").Segment(which)));
  std::string text = ShowDocument(StringAt(epoch, "text"));
  return Report{std::move(epoch), std::move(text)};
}

}  // namespace capfence::cli
