#include "policy/parser.h"

#include "base/text.h"
#include "policy/document.h"
#include "policy/reader.h"
#include "policy/spelling.h"

namespace capfence {
namespace {

constexpr std::string_view kDefaultPolicy = R"(# The built-in policy: every class in full.
version = 1

[classes."fs:read"]
allow = ["/"]

[classes."fs:write"]
allow = ["/"]

[classes."fs:exec"]
allow = ["/"]

[classes."net:connect"]
allow = ["0.0.0.0/0", "[::]/0", "*"]

[classes."net:bind"]
allow = ["0.0.0.0/0", "[::]/0"]

[classes."net:raw"]

[classes."unix:connect"]
allow = ["/", "@*"]

[classes."secret:use"]
allow = ["*"]

[classes."net:http"]
allow = ["*"]
)";

Result<> CheckVersion(const Reader& reader, const Item* version) {
  if (version == nullptr) return {};
  if (version->kind != Item::Kind::kInteger) {
    return reader.FailAt(*version, "\"version\" must be an integer, not {}", version->kind_name);
  }
  if (version->text == "1") return {};
  return reader.FailAt(*version, "version {} is not supported; this capfence reads version 1",
                       version->text);
}

// The list that `allow` and `deny` change.
Result<SyscallSet> ReadStartingCalls(const Reader& reader, const Item* from, bool check) {
  SyscallSet calls = BuiltInSyscalls();
  if (from == nullptr) return calls;
  if (from->kind == Item::Kind::kString) {
    return reader.FailAt(*from,
                         "\"from\" names a file, which the daemon does not open; publish this with "
                         "`capfence policy`, or list the calls");
  }
  std::erase_if(calls, std::not_fn(IsAlwaysAllowed));
  CF_ASSIGN(const auto listed, reader.Strings(from));
  for (const Item& call : listed) {
    if (check) CF_TRY(reader.At(call, CheckAllowable(call.text)));
    calls.insert(call.text);
  }
  return calls;
}

Result<SyscallSet> ReadSyscalls(const Reader& reader, const Item* table, bool check) {
  if (table == nullptr) return BuiltInSyscalls();
  CF_TRY(reader.CheckKeys(*table, {"from", "allow", "deny"}));
  CF_ASSIGN(SyscallSet calls, ReadStartingCalls(reader, table->Find("from"), check));
  CF_ASSIGN(const auto allow, reader.Strings(table->Find("allow")));
  CF_ASSIGN(const auto deny, reader.Strings(table->Find("deny")));
  SyscallSet added;
  for (const Item& call : allow) {
    if (check) CF_TRY(reader.At(call, CheckAllowable(call.text)));
    added.insert(call.text);
  }
  for (const Item& call : deny) {
    if (check) CF_TRY(reader.At(call, CheckDeniable(call.text)));
    if (added.contains(call.text)) {
      return reader.FailAt(call, "{} is in both allow and deny", Quote(call.text));
    }
    calls.erase(call.text);
    // Denying a call also denies its newer forms. Most versions of libseccomp refused those anyway,
    // so few policies name them.
    if (call.text.ends_with("xattr")) calls.erase(call.text + "at");
  }
  calls.merge(added);
  return calls;
}

Result<> ReadProfile(Reader& reader, const Item& table, Policy& policy) {
  CF_TRY(reader.At(table, CheckName("profile", table.key)));
  if (Fold(table.key) == "base") {
    return reader.FailAt(table, "the name \"base\" is reserved for the built-in profile");
  }
  Item others = table;
  std::erase_if(others.children, [](const Item& item) { return item.key == "grants"; });
  CF_ASSIGN(ProfileSettings settings, ReadProfileSettings(reader, others));
  if (table.children.empty()) {
    return reader.FailAt(table, "profile {} needs \"grants\"", Quote(table.key));
  }
  if (!settings.empty()) policy.profile_settings[table.key] = std::move(settings);
  CF_ASSIGN(const auto rules, reader.Rules(table.Find("grants")));
  std::vector<Grant>& grants = policy.profiles[table.key];
  for (const Item& rule : rules) {
    CF_ASSIGN(grants.emplace_back(), reader.At(rule, ParseGrant(rule.text)));
  }
  return {};
}

// A group that the policy lacks has the widest ceiling, so a misspelt one is an error.
Result<> ReadUser(const Reader& reader, const Item& table, Policy& policy) {
  CF_TRY(reader.CheckKeys(table, {"group"}));
  const Item* group = table.Find("group");
  if (group == nullptr || group->kind != Item::Kind::kString)
    return reader.FailAt(table, "user {} needs a \"group\", in quotes", Quote(table.key));
  if (group->text != kDefaultGroup && !policy.groups.contains(group->text))
    return reader.FailAt(*group, "this policy has no group {}", Quote(group->text));
  policy.user_groups[table.key] = group->text;
  return {};
}

}  // namespace

Result<Policy> ParsePolicy(std::string_view text, const ParseOptions& options) {
  if (text.size() > options.max_bytes) {
    return Fail(Code::kLimit, "{}: the policy has {} bytes; the most is {}",
                Printable(options.file_name), text.size(), options.max_bytes);
  }
  CF_ASSIGN(const Item root, ParseDocument(options.file_name, text));
  Reader reader(options);
  // The version is checked first. Otherwise the keys of a later version would be reported as
  // misspellings.
  CF_TRY(CheckVersion(reader, root.Find("version")));
  CF_TRY(reader.CheckKeys(
      root, {"version", "classes", "groups", "syscalls", "profiles", "users", "containers"}));

  Policy policy;
  CF_TRY(ReadCeilings(reader, root, policy));
  CF_ASSIGN(policy.syscalls, ReadSyscalls(reader, root.Find("syscalls"), options.is_new));
  CF_ASSIGN(const auto profiles, reader.Entries(root.Find("profiles")));
  for (const Item& profile : profiles) CF_TRY(ReadProfile(reader, profile, policy));
  CF_ASSIGN(const auto users, reader.Entries(root.Find("users")));
  for (const Item& user : users) CF_TRY(ReadUser(reader, user, policy));
  CF_TRY(ReadContainerRules(reader, root.Find("containers"), policy));
  return policy;
}

Result<Policy> ParsePublishedPolicy(std::string_view text, uint64_t epoch, DenyReach deny_reach,
                                    LinkFollower resolve) {
  return ParsePolicy(text, {.file_name = fmt::format("epoch {}", epoch),
                            .max_bytes = SIZE_MAX,
                            .max_rules = SIZE_MAX,
                            .resolve = std::move(resolve),
                            .max_groups = SIZE_MAX,
                            .max_inherited_bytes = SIZE_MAX,
                            .is_new = false,
                            .deny_reach = deny_reach});
}

std::string_view DefaultPolicyText() { return kDefaultPolicy; }

}  // namespace capfence
