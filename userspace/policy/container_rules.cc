#include "policy/container_rules.h"

#include <algorithm>

#include "base/text.h"
#include "policy/reader.h"

namespace capfence {
namespace {

// A group that the policy lacks has the widest ceiling, so a misspelt one is an error.
Result<> CheckGroup(const Reader& reader, const Item& group, const Policy& policy) {
  if (group.kind != Item::Kind::kString)
    return reader.FailAt(group, "\"group\" is a name in quotes, not {}", group.kind_name);
  if (group.text == kDefaultGroup || policy.groups.contains(group.text)) return {};
  return reader.FailAt(group, "this policy has no group {}", Quote(group.text));
}

Result<std::vector<std::string>> ReadPatterns(Reader& reader, const Item* list,
                                              std::string_view kind, const Policy& policy) {
  std::vector<std::string> patterns;
  CF_ASSIGN(const auto items, reader.Rules(list));
  for (const Item& item : items) {
    std::string name = item.text;
    if (name.ends_with('*')) name.back() = 'x';
    if (kind == "sandbox") std::ranges::replace(name, '/', '-');
    CF_TRY(reader.At(item, CheckName(kind, name).or_else([&](const Error&) {
      return CheckName(kind, item.text);
    })));
    if (kind == "group" && !item.text.ends_with('*')) CF_TRY(CheckGroup(reader, item, policy));
    patterns.push_back(item.text);
  }
  return patterns;
}

Result<ContainerRules> ReadOneTable(Reader& reader, const Item& table, const Policy& policy) {
  ContainerRules rules;
  if (const Item* group = table.Find("group")) {
    CF_TRY(CheckGroup(reader, *group, policy));
    rules.group = group->text;
  }
  CF_ASSIGN(rules.groups, ReadPatterns(reader, table.Find("groups"), "group", policy));
  CF_ASSIGN(rules.sandboxes, ReadPatterns(reader, table.Find("sandboxes"), "sandbox", policy));
  CF_ASSIGN(rules.secrets, ReadPatterns(reader, table.Find("secrets"), "secret", policy));
  return rules;
}

}  // namespace

bool IsListed(std::string_view name, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](std::string_view pattern) {
    return pattern.ends_with('*') ? name.starts_with(pattern.substr(0, pattern.size() - 1))
                                  : name == pattern;
  });
}

// A namespace that names no group gets that of [containers], and nothing else from there.
Result<> ReadContainerRules(Reader& reader, const Item* table, Policy& policy) {
  if (table == nullptr) return {};
  CF_TRY(reader.CheckKeys(*table, {"group", "groups", "sandboxes", "secrets", "namespaces"}));
  CF_ASSIGN(const ContainerRules for_others, ReadOneTable(reader, *table, policy));
  policy.containers.emplace(kOtherContainers, for_others);
  CF_ASSIGN(const auto namespaces, reader.Entries(table->Find("namespaces")));
  for (const Item& one : namespaces) {
    CF_TRY(reader.At(one, CheckName("namespace", one.key)));
    CF_TRY(reader.CheckKeys(one, {"group", "groups", "sandboxes", "secrets"}));
    CF_ASSIGN(ContainerRules rules, ReadOneTable(reader, one, policy));
    if (one.Find("group") == nullptr) rules.group = for_others.group;
    policy.containers[one.key] = std::move(rules);
  }
  return {};
}

}  // namespace capfence
