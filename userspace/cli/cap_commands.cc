#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/scopes.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

Result<std::string> ReadToken(const std::string& typed) {
  constexpr size_t kMostBytes = 4096;
  if (typed != "-") return Escape(typed);
  Result<std::string> line = ReadAll(STDIN_FILENO, "standard input", kMostBytes);
  if (!line) {
    const bool too_long = line.error().code == Code::kLimit;
    return Fail(too_long ? Code::kMalformed : Code::kBadRequest, "no token: {}",
                line.error().detail);
  }
  if (line->ends_with('\n')) line->pop_back();
  if (line->ends_with('\r')) line->pop_back();
  return Escape(*line);
}

Result<Target> CapabilityTarget(const std::string& id) {
  if (id.starts_with("cf1_")) {
    return Fail(Code::kBadRequest, "this takes an ID, not a token; `capfence cap verify` gives it");
  }
  return Target("/v1/capabilities").Segment(id);
}

Result<json::object> PostVerify(const Client& client, const std::string& token) {
  json::object request;
  request["token"] = token;
  return client.Post(Target("/v1/tokens/verify"), request);
}

// Any class, if it makes no difference or the daemon won't say. The delegation reports why not.
ClassSet ClassesToDelegate(const Client& client, const std::string& token,
                           const Arguments& arguments) {
  if (std::ranges::none_of(arguments.scopes, NeedsClass) &&
      std::ranges::none_of(arguments.terms.except, NeedsClass)) {
    return AnyClass();
  }
  const Result<json::object> capability =
      token.starts_with("cap_") ? client.Get(Target("/v1/capabilities").Segment(token))
                                : PostVerify(client, token);
  if (!capability) return AnyClass();
  const Result<Class> cls = ParseClass(StringAt(*capability, "class"));
  return cls ? Only(*cls) : AnyClass();
}

Result<> AddScopes(std::string_view key, ClassSet classes, const std::vector<std::string>& typed,
                   json::object& request) {
  CF_ASSIGN(const std::vector<std::string> texts, ScopeTexts(classes, typed));
  if (!texts.empty()) request[key] = json::array(texts.begin(), texts.end());
  return {};
}

Result<Report> Describe(Result<json::object> reply) {
  CF_ASSIGN(json::object capability, std::move(reply));
  std::string text = ShowFields(
      capability, {"id", "parent", "holder", "class", "scopes", "except", "usable", "usable_except",
                   "epoch", "state", "expires", "delegable", "fence", "token"});
  return Report{std::move(capability), std::move(text)};
}

std::vector<std::string> Headings() {
  return {"ID", "HOLDER", "CLASS", "EPOCH", "STATE", "SCOPES"};
}

std::vector<std::string> Row(const json::object& capability, const std::string& branch = "") {
  std::string scopes = FlagAt(capability, "base") ? "(base)" : Show(capability, "scopes");
  if (!StringsAt(capability, "except").empty()) scopes += " except " + Show(capability, "except");
  return {branch + Show(capability, "id"), Show(capability, "holder"), Show(capability, "class"),
          Show(capability, "epoch"),       Show(capability, "state"),  std::move(scopes)};
}

// The children of each id, oldest first. The roots are under "".
using Forest = std::map<std::string_view, std::vector<const json::object*>>;

Forest ForestOf(const std::vector<const json::object*>& capabilities) {
  Forest forest;
  std::set<std::string_view> ids;
  for (const json::object* capability : capabilities) ids.insert(StringAt(*capability, "id"));
  for (const json::object* capability : capabilities) {
    const std::string_view parent = StringAt(*capability, "parent");
    forest[ids.contains(parent) ? parent : ""].push_back(capability);
  }
  return forest;
}

void DrawChildren(const Forest& forest, const json::object& parent, const std::string& indent,
                  Table& table) {
  const auto children = forest.find(StringAt(parent, "id"));
  if (children == forest.end()) return;
  for (const json::object* child : children->second) {
    const bool last = child == children->second.back();
    table.Add(Row(*child, indent + (last ? "└─ " : "├─ ")));
    DrawChildren(forest, *child, indent + (last ? "   " : "│  "), table);
  }
}

}  // namespace

Result<> AddTerms(const TermsFlags& terms, ClassSet classes, json::object& request) {
  if (!terms.ttl.empty()) request["ttl"] = Escape(terms.ttl);
  if (terms.no_delegate) request["delegable"] = false;
  return AddScopes("except", classes, terms.except, request);
}

std::string CapabilityTable(const json::object& reply) {
  Table table;
  table.Add(Headings());
  for (const json::object* capability : ObjectsAt(reply, "capabilities")) {
    table.Add(Row(*capability));
  }
  return table.Render();
}

Result<Report> Mint(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const Class cls, ParseClass(arguments.cls));
  json::object request;
  request["sandbox"] = Escape(arguments.sandbox);
  request["class"] = NameOf(cls);
  CF_TRY(AddScopes("scopes", Only(cls), arguments.scopes, request));
  CF_TRY(AddTerms(arguments.terms, Only(cls), request));
  return Describe(client.Post(Target("/v1/capabilities"), request));
}

Result<Report> Delegate(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const std::string token, ReadToken(arguments.capability));
  const ClassSet classes = ClassesToDelegate(client, token, arguments);
  json::object request;
  request["token"] = token;
  request["to"] = Escape(arguments.sandbox);
  request["remint"] = arguments.remint;
  CF_TRY(AddScopes("scopes", classes, arguments.scopes, request));
  CF_TRY(AddTerms(arguments.terms, classes, request));
  return Describe(client.Post(Target("/v1/tokens/delegate"), request));
}

Result<Report> Remint(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const std::string token, ReadToken(arguments.capability));
  json::object request;
  request["token"] = token;
  request["for"] = Escape(arguments.sandbox);
  return Describe(client.Post(Target("/v1/tokens/remint"), request));
}

Result<Report> Verify(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const std::string token, ReadToken(arguments.capability));
  CF_ASSIGN(json::object reply, PostVerify(client, token));
  std::string text = ShowFields(reply, {"valid", "id", "holder", "class", "scopes", "except",
                                        "usable", "usable_except", "epoch", "state", "expires"});
  return Report{std::move(reply), std::move(text)};
}

Result<Report> Revoke(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const Target target, CapabilityTarget(arguments.capability));
  CF_ASSIGN(json::object reply, client.Delete(target));
  const uint64_t revoked = NumberAt(reply, "revoked");
  std::string text = revoked == 0 ? fmt::format("{} was already revoked.\n", Show(reply, "id"))
                                  : fmt::format("Revoked {} at fence {}.\n",
                                                Count(revoked, "capability", "capabilities"),
                                                Show(reply, "fence"));
  return Report{std::move(reply), std::move(text)};
}

Result<Report> ShowCapability(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const Target target, CapabilityTarget(arguments.capability));
  return Describe(client.Get(target));
}

Result<Report> ListCapabilities(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(json::object reply,
            client.Get(Target("/v1/capabilities").Query("sandbox", arguments.sandbox)));
  std::string text = CapabilityTable(reply);
  return Report{std::move(reply), std::move(text)};
}

Result<Report> DrawCapabilities(const Client& client) {
  CF_ASSIGN(json::object reply, client.Get(Target("/v1/capabilities")));
  Forest forest = ForestOf(ObjectsAt(reply, "capabilities"));
  const std::vector<const json::object*> roots = std::move(forest[""]);
  forest.erase("");
  Table table;
  table.Add(Headings());
  for (const json::object* root : roots) {
    table.Add(Row(*root));
    DrawChildren(forest, *root, "", table);
  }
  return Report{std::move(reply), table.Render()};
}

}  // namespace capfence::cli
