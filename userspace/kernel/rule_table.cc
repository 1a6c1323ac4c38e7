#include "kernel/rule_table.h"

namespace capfence {
namespace {

void Locate(const NetScope& scope, cf_rule& rule) {
  rule.key.level = scope.prefix + (scope.ipv6 ? 0 : CF_IPV4_LEVEL);
  for (size_t i = 0; i < scope.address.size(); ++i) {
    rule.key.place[i / 8] = rule.key.place[i / 8] << 8 | scope.address[i];
  }
  rule.first_port = scope.first_port;
  rule.last_port = scope.last_port;
}

}  // namespace

RuleTable::RuleTable(const Maps& maps)
    : config_(maps.config), buckets_(maps.buckets), rules_(maps.rules), pool_(rules_.size()) {}

size_t RuleTable::EntriesFor(const ScopeSet& scopes) {
  return scopes.allow.size() + scopes.exclude.size();
}

__u32& RuleTable::HeadOf(const cf_key& key) const {
  return buckets_[cf_bucket_of(config_, &key)].head;
}

void RuleTable::Link(const cf_rule& pattern, const std::vector<Scope>& scopes, cf_summary& summary,
                     std::vector<Slot>& linked) {
  for (const Scope& scope : scopes) {
    cf_rule rule = pattern;
    if (const auto* network = std::get_if<NetScope>(&scope)) {
      Locate(*network, rule);
    } else if (std::holds_alternative<WholeScope>(scope)) {
      Locate({.ipv6 = true}, rule);
    } else {
      continue;  // No hook asks about paths.
    }
    __u64& levels = summary.levels[rule.key.level / 64];
    Publish(levels, levels | __u64{1} << rule.key.level % 64);
    const Slot slot = linked.emplace_back(pool_.Take());
    __u32& head = HeadOf(rule.key);
    rule.next = head;
    rules_[slot] = rule;
    Publish(head, slot);
  }
}

void RuleTable::Unlink(Slot slot) {
  __u32* link = &HeadOf(rules_[slot].key);
  while (*link != slot && *link != 0) link = &rules_[*link].next;
  if (*link == slot) Publish(*link, rules_[slot].next);
}

void RuleTable::Free(Slot slot) {
  rules_[slot] = {};
  pool_.Return(slot);
}

std::vector<Slot> RuleTable::Adopt() {
  std::vector<Slot> linked;
  std::vector<bool> in_use(rules_.size());
  for (const cf_bucket& bucket : buckets_) {
    for (Slot slot = bucket.head; slot != 0 && !in_use[slot]; slot = rules_[slot].next) {
      in_use[slot] = true;
      linked.push_back(slot);
    }
  }
  pool_.Adopt(in_use);
  return linked;
}

}  // namespace capfence
