#include "base/text.h"
#include "cli/commands.h"
#include "cli/scopes.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

json::array Escaped(const std::vector<std::string>& names) {
  json::array array;
  for (const std::string& name : names) array.emplace_back(Escape(name));
  return array;
}

std::string HeldText(const json::object& sandbox) {
  return ObjectsAt(sandbox, "capabilities").empty() ? "" : "\n" + CapabilityTable(sandbox);
}

Result<json::object> Selection(const Arguments& arguments) {
  if (arguments.sandboxes.empty() == arguments.group.empty()) {
    return Fail(Code::kBadRequest, "give either the names of sandboxes or --group");
  }
  json::object selection;
  if (arguments.group.empty()) {
    selection["names"] = Escaped(arguments.sandboxes);
  } else {
    selection["group"] = Escape(arguments.group);
  }
  return selection;
}

std::string ActionText(const json::object& reply, std::string_view done) {
  constexpr size_t kMostNames = 5;
  const std::vector<std::string> names = StringsAt(reply, "sandboxes");
  const bool by_name = !names.empty() && names.size() <= kMostNames;
  std::string text = fmt::format(
      "{} {}", done, by_name ? Join(names) : Count(names.size(), "sandbox", "sandboxes"));
  if (reply.contains("epoch")) text += " to epoch " + Show(reply, "epoch");
  text += " at fence " + Show(reply, "fence");
  if (const uint64_t revoked = NumberAt(reply, "revoked"); revoked != 0) {
    text += ", revoking " + Count(revoked, "capability", "capabilities");
  }
  return text + ".\n";
}

Result<> AddPaths(std::string_view key, const std::vector<std::string>& typed,
                  json::object& request) {
  CF_ASSIGN(const std::vector<std::string> texts, ScopeTexts(Only(Class::kFsRead), typed));
  request[key] = json::array(texts.begin(), texts.end());
  return {};
}

std::string VerdictText(const json::object& verdict) {
  std::string subject = Show(verdict, "class");
  if (!StringAt(verdict, "object").empty()) subject += " " + Show(verdict, "object");
  const bool named = !StringAt(verdict, "capability").empty();
  if (FlagAt(verdict, "allowed")) {
    return fmt::format("allowed: {}, {}\n", subject,
                       named ? "by " + Show(verdict, "capability") : "with no capability");
  }
  return fmt::format(
      "denied: {}, with {} ({}{})\n{}\n", subject, Show(verdict, "errno"), Show(verdict, "reason"),
      named ? ": " + Show(verdict, "capability") : "",
      FlagAt(verdict, "grantable") ? "A grant could change that." : "No grant can change that.");
}

}  // namespace

Result<Report> Check(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const Class cls, ParseClass(arguments.cls));
  json::object request;
  request["class"] = NameOf(cls);
  if (!arguments.object.empty()) {
    CF_ASSIGN(request["object"], ScopeText(Only(cls), arguments.object));
  }
  const Target target = Target("/v1/sandboxes").Segment(arguments.sandbox).Segment("check");
  CF_ASSIGN(json::object verdict, client.Post(target, request));
  std::string text = VerdictText(verdict);
  const int status = FlagAt(verdict, "allowed") ? 0 : 1;
  return Report{std::move(verdict), std::move(text), status};
}

Result<Report> CreateSandbox(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const GrantTexts texts, ExpandGrants(arguments.grants));
  json::object request;
  if (!arguments.sandbox.empty()) request["name"] = Escape(arguments.sandbox);
  if (!arguments.group.empty()) request["group"] = Escape(arguments.group);
  if (arguments.epoch) request["epoch"] = *arguments.epoch;
  if (arguments.command == Command::kRun) request["ends_with_caller"] = true;
  request["profiles"] = Escaped(arguments.grants.profiles);
  request["grants"] = json::array(texts.grants.begin(), texts.grants.end());
  CF_TRY(AddPaths("read_only", arguments.grants.read_only, request));
  CF_TRY(AddPaths("read_write", arguments.grants.read_write, request));
  request["scratch"] = arguments.grants.scratch;
  request["base"] = !arguments.grants.no_base;
  CF_TRY(AddTerms(arguments.terms, texts.classes | Only(Class::kFsRead), request));

  CF_ASSIGN(json::object sandbox, client.Post(Target("/v1/sandboxes"), request));
  std::string text = fmt::format("Created {} (id {}) under epoch {} at fence {}.\n{}",
                                 Show(sandbox, "name"), Show(sandbox, "id"), Show(sandbox, "epoch"),
                                 Show(sandbox, "fence"), HeldText(sandbox));
  return Report{std::move(sandbox), std::move(text)};
}

Result<Report> ListSandboxes(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(json::object reply,
            client.Get(Target("/v1/sandboxes").Query("group", arguments.group)));
  std::string text = ShowList(
      reply, "sandboxes", {"name", "id", "group", "epoch", "state", "tasks", "denials", "stale"});
  return Report{std::move(reply), std::move(text)};
}

Result<Report> ShowSandbox(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(json::object sandbox, client.Get(Target("/v1/sandboxes").Segment(arguments.sandbox)));
  std::string text = ShowFields(sandbox, {"name", "id", "group", "epoch", "state", "stale", "tasks",
                                          "filter_epoch", "denials", "lost_records"});
  text += HeldText(sandbox);
  return Report{std::move(sandbox), std::move(text)};
}

Result<Report> ActOnSandboxes(const Client& client, const Arguments& arguments,
                              std::string_view action, std::string_view done) {
  CF_ASSIGN(json::object request, Selection(arguments));
  if (arguments.epoch) request["epoch"] = *arguments.epoch;
  if (arguments.keep_filters) request["keep_filters"] = true;
  CF_ASSIGN(json::object reply, client.Post(Target("/v1/actions").Segment(action), request));
  std::string text = ActionText(reply, done);
  return Report{std::move(reply), std::move(text)};
}

}  // namespace capfence::cli
