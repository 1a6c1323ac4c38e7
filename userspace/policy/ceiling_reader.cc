// Reads the `classes` and `groups` of a policy file.
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "policy/reader.h"

namespace capfence {
namespace {

// One class's table. The prerequisites of `rule` are only those that it names itself.
struct Written {
  const Item* table = nullptr;
  ClassRule rule;
  bool inherits_deny = true;
};
using WrittenClasses = std::array<Written, kClassCount>;
using Requirements = std::array<ClassSet, kClassCount>;

Result<std::vector<Scope>> ReadScopes(Reader& reader, Class cls, const Item* array, Use use) {
  CF_ASSIGN(const auto rules, reader.Rules(array));
  std::vector<Scope> scopes;
  for (const Item& rule : rules) {
    if (!TakesScope(cls)) return reader.FailAt(rule, "{} takes no scope", NameOf(cls));
    if (use == Use::kExclude && reader.options().is_new)
      CF_TRY(reader.At(rule, CheckUnexpanded(rule.text)));
    CF_ASSIGN(Scope scope, reader.At(rule, ParseScope(cls, rule.text, use)));
    if (const auto added = AddResolved(scope, use, reader.options().resolve, scopes); !added) {
      return reader.FailAt(rule, "{}: {}", Quote(rule.text), added.error().detail);
    }
    // In an epoch of release 0.1.0, localhost is a name like any other.
    if (std::holds_alternative<HostScope>(scope) &&
        reader.options().deny_reach == DenyReach::kWide) {
      scopes.pop_back();
      std::ranges::copy(WithLoopbackForLocalhost(scope), std::back_inserter(scopes));
    }
  }
  return scopes;
}

Result<ClassRule> ReadRule(Reader& reader, Class cls, const Item& table) {
  const Item* allow_key = table.Find("allow");
  if (allow_key == nullptr && TakesScope(cls)) {
    return reader.FailAt(table,
                         "{} needs \"allow\"; allow = [] allows nothing, and a "
                         "group's class inherits only \"deny\"",
                         NameOf(cls));
  }
  CF_ASSIGN(auto allow, ReadScopes(reader, cls, allow_key, Use::kAllow));
  CF_ASSIGN(auto deny, ReadScopes(reader, cls, table.Find("deny"), Use::kExclude));
  if (allow_key == nullptr) allow.emplace_back(WholeScope{});

  ClassRule rule = ClassRule::Of(MakeScopeSet(cls, std::move(allow), std::move(deny)));
  CF_ASSIGN(const auto names, reader.Strings(table.Find("requires")));
  for (const Item& name : names) {
    CF_ASSIGN(const Class required, reader.At(name, ParseClass(name.text)));
    rule.prerequisites.set(IndexOf(required));
  }
  return rule;
}

Result<bool> ReadInheritance(const Reader& reader, const Item& table, bool in_group) {
  const Item* flag = table.Find("inherit_deny");
  if (flag == nullptr) return true;
  if (!in_group) return reader.FailAt(*flag, "\"inherit_deny\" is only for a group's class");
  if (flag->kind == Item::Kind::kBoolean) return flag->text == "true";
  return reader.FailAt(*flag, "\"inherit_deny\" must be true or false, not {}", flag->kind_name);
}

Result<WrittenClasses> ReadClasses(Reader& reader, const Item* classes, bool in_group) {
  CF_ASSIGN(const auto tables, reader.Entries(classes));
  WrittenClasses written;
  for (const Item& table : tables) {
    CF_ASSIGN(const Class cls, reader.At(table, ParseClass(table.key)));
    Written& slot = written[IndexOf(cls)];
    if (slot.table != nullptr) {
      return reader.FailAt(table, "{} is the same class as {} on line {}", Quote(table.key),
                           Quote(slot.table->key), slot.table->line);
    }
    slot.table = &table;
    CF_TRY(reader.CheckKeys(table, {"allow", "deny", "requires", "inherit_deny"}));
    CF_ASSIGN(slot.inherits_deny, ReadInheritance(reader, table, in_group));
    CF_ASSIGN(slot.rule, ReadRule(reader, cls, table));
  }
  return written;
}

// Looks for a cycle of prerequisites: extends `chain` along `direct` until it is back at its start.
bool CloseCycle(const Requirements& direct, std::vector<Class>& chain) {
  for (const Class next : kAllClasses) {
    if (!direct[IndexOf(chain.back())][IndexOf(next)]) continue;
    if (next != chain.front() && std::ranges::find(chain, next) != chain.end()) continue;
    chain.push_back(next);
    if (next == chain.front() || CloseCycle(direct, chain)) return true;
    chain.pop_back();
  }
  return false;
}

// What is inherited has no cycle, so any cycle passes through a class of `own`.
Result<> CheckNoCycle(const Reader& reader, const WrittenClasses& own, const Requirements& direct) {
  for (const Class cls : kAllClasses) {
    const Item* table = own[IndexOf(cls)].table;
    std::vector<Class> chain = {cls};
    if (table == nullptr || !CloseCycle(direct, chain)) continue;
    std::vector<std::string_view> names(chain.size());
    std::ranges::transform(chain, names.begin(), NameOf);
    return reader.FailAt(*table->Find("requires"), "\"requires\" has a cycle: {}",
                         fmt::join(names, " -> "));
  }
  return {};
}

void AlsoDeny(Class cls, ClassRule& rule, const std::vector<Scope>& denied) {
  if (denied.empty() || rule.scopes.allow.empty()) return;
  std::vector<Scope>& exclude = rule.scopes.exclude;
  exclude.insert(exclude.end(), denied.begin(), denied.end());
  rule = ClassRule::Of(MakeScopeSet(cls, std::move(rule.scopes.allow), std::move(exclude)),
                       rule.prerequisites);
}

// What can't be read must not be emptied, replaced or removed either.
void WidenDenials(Ceiling& ceiling, const WrittenClasses& own, const WrittenClasses& inherited) {
  for (const Class cls : kAllClasses) {
    const size_t i = IndexOf(cls);
    if (own[i].table != nullptr && own[i].inherits_deny) {
      AlsoDeny(cls, ceiling.rules[i], inherited[i].rule.scopes.exclude);
    }
  }
  AlsoDeny(Class::kFsWrite, ceiling.rules[IndexOf(Class::kFsWrite)],
           ceiling[Class::kFsRead].scopes.exclude);
}

Result<Ceiling> MakeCeiling(const Reader& reader, const WrittenClasses& own,
                            const WrittenClasses& inherited) {
  Ceiling ceiling;
  Requirements direct;
  for (size_t i = 0; i < kClassCount; ++i) {
    ceiling.rules[i] = own[i].table != nullptr ? own[i].rule : inherited[i].rule;
    direct[i] = ceiling.rules[i].prerequisites;
  }
  CF_TRY(CheckNoCycle(reader, own, direct));
  if (reader.options().deny_reach == DenyReach::kWide) WidenDenials(ceiling, own, inherited);
  for (size_t via = 0; via < kClassCount; ++via) {
    for (ClassRule& rule : ceiling.rules) {
      if (rule.prerequisites[via]) rule.prerequisites |= ceiling.rules[via].prerequisites;
    }
  }
  return ceiling;
}

size_t BytesOf(const std::vector<Scope>& scopes) {
  constexpr size_t kPerRule = 48;  // Fixed, so that every build accepts the same policies.
  size_t bytes = scopes.size() * kPerRule;
  for (const Scope& scope : scopes) {
    if (const auto* path = std::get_if<PathScope>(&scope)) bytes += path->path.size();
    if (const auto* name = std::get_if<NameScope>(&scope)) bytes += name->name.size();
    if (const auto* socket = std::get_if<AbstractScope>(&scope)) bytes += socket->name.size();
    if (const auto* requests = std::get_if<HttpScope>(&scope)) bytes += 2 * requests->path.size();
  }
  return bytes;
}

size_t InheritedBytes(const WrittenClasses& own, const WrittenClasses& base) {
  size_t bytes = 0;
  for (size_t i = 0; i < kClassCount; ++i) {
    const ScopeSet& scopes = base[i].rule.scopes;
    bytes += (own[i].table == nullptr ? BytesOf(scopes.allow) : 0) + BytesOf(scopes.exclude);
  }
  return bytes;
}

Result<> ReadGroups(Reader& reader, const Item* table, const WrittenClasses& base, Policy& policy) {
  const ParseOptions& limits = reader.options();
  CF_ASSIGN(const auto groups, reader.Entries(table));
  if (groups.size() > limits.max_groups) {
    return reader.LimitAt(groups[limits.max_groups],
                          fmt::format("more than {} groups", limits.max_groups));
  }
  size_t inherited_bytes = 0;
  for (const Item& group : groups) {
    CF_TRY(reader.At(group, CheckName("group", group.key)));
    CF_TRY(reader.CheckKeys(group, {"classes"}));
    CF_ASSIGN(const WrittenClasses own, ReadClasses(reader, group.Find("classes"), true));
    inherited_bytes += InheritedBytes(own, base);
    if (inherited_bytes > limits.max_inherited_bytes) {
      return reader.LimitAt(group,
                            fmt::format("the groups together inherit more than {} bytes of rules",
                                        limits.max_inherited_bytes));
    }
    CF_ASSIGN(policy.groups[group.key], MakeCeiling(reader, own, base));
  }
  return {};
}

}  // namespace

Result<> ReadCeilings(Reader& reader, const Item& root, Policy& policy) {
  CF_ASSIGN(const WrittenClasses base, ReadClasses(reader, root.Find("classes"), false));
  CF_ASSIGN(policy.base, MakeCeiling(reader, base, {}));
  return ReadGroups(reader, root.Find("groups"), base, policy);
}

}  // namespace capfence
