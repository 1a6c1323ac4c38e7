#include "kernel/rule_table.h"

#include <algorithm>
#include <set>

#include "kernel/addresses.h"

namespace capfence {
namespace {

void SetNetwork(const NetScope& scope, cf_rule& rule) {
  rule.key.level = scope.prefix + (scope.ipv6 ? 0 : CF_IPV4_LEVEL);
  std::ranges::copy(EndpointOf(scope).address, rule.key.place);
  rule.first_port = scope.first_port;
  rule.last_port = scope.last_port;
}

void SetBit(__u64& word, size_t bit) { AtomicStore(word, word | __u64{1} << bit % 64); }

void CopyChunk(std::string_view name, cf_key& key) {
  key.place[0] = key.place[1] = 0;
  name.copy(reinterpret_cast<char*>(key.place), CF_CHUNK);
}

cf_rule WithKey(cf_rule rule, uint16_t level, uint64_t first, uint64_t second = 0) {
  rule.key.level = level;
  rule.key.place[0] = first;
  rule.key.place[1] = second;
  return rule;
}

cf_rule WithLengths(cf_rule rule, size_t of_start, size_t of_end) {
  rule.first_port = static_cast<uint16_t>(of_start);
  rule.last_port = static_cast<uint16_t>(of_end);
  return rule;
}

// The node that a rule is on or an edge starts from, or 0.
Slot NodeUsedBy(const cf_rule& rule) {
  if (rule.key.owner_kind == CF_OWNER_NODE) return rule.key.owner;
  const uint16_t level = rule.key.level;
  const bool on_node = level == CF_LEVEL_NODE || level == CF_LEVEL_EXCLUDES_BENEATH ||
                       level == CF_LEVEL_PREFIX_LENGTH || level == CF_LEVEL_PREFIX;
  return on_node ? static_cast<Slot>(rule.key.place[0]) : 0;
}

bool IsEdge(Slot node) { return node != 0 && node < CF_ABSTRACT_ROOT; }

size_t EntriesForOne(const Scope& scope, bool excludes) {
  if (const auto* name = std::get_if<AbstractScope>(&scope))
    return 2 + name->name.size() / CF_CHUNK;
  const auto* place = std::get_if<PathScope>(&scope);
  if (place == nullptr) return std::holds_alternative<NameScope>(scope) ? 2 : 1;
  const size_t names = std::ranges::count(place->path, '/');
  return (place->prefix ? 3 : 1) + names + place->path.size() / CF_CHUNK + (excludes ? names : 0);
}

}  // namespace

RuleTable::RuleTable(const Maps& maps, RulePages pages)
    : config_(maps.config),
      buckets_(maps.buckets),
      pages_(std::move(pages)),
      rules_(pages_.entries()),
      pool_(pages_.capacity()) {}

// The map of an earlier release has no pages to spare.
size_t RuleTable::size() const {
  return std::min<size_t>(
      config_->rule_slots,
      pool_.size() - std::min<size_t>(pool_.size() / 4, size_t{4} * CF_PAGE_RULES));
}

Result<> RuleTable::Reserve(size_t entries) {
  Result<> grown = pages_.Grow(pool_.EndAfter(entries));
  rules_ = pages_.entries();
  return grown;
}

size_t RuleTable::EntriesFor(const ScopeSet& scopes) {
  size_t entries = 0;
  for (const Scope& scope : scopes.allow) entries += EntriesForOne(scope, false);
  for (const Scope& scope : scopes.exclude) entries += EntriesForOne(scope, true);
  return entries;
}

__u32& RuleTable::HeadOf(const cf_key& key) const {
  return buckets_[cf_bucket_of(config_, &key)].head;
}

Slot RuleTable::Insert(cf_rule rule) {
  if (const Slot node = NodeUsedBy(rule); IsEdge(node)) ++users_[node];
  const Slot slot = pool_.Take();
  __u32& head = HeadOf(rule.key);
  rule.next = head;
  rules_[slot] = rule;
  AtomicStore(head, slot);
  return slot;
}

void RuleTable::Remove(Slot slot) {
  __u32* link = &HeadOf(rules_[slot].key);
  while (*link != slot && *link != 0) link = &rules_[*link].next;
  if (*link == slot) AtomicStore(*link, rules_[slot].next);
}

Slot RuleTable::Descend(Slot node, std::string_view name) {
  do {
    cf_rule edge{};
    edge.key.owner = node;
    edge.key.owner_kind = CF_OWNER_NODE;
    edge.key.level = name.size();
    CopyChunk(name, edge.key);
    node = HeadOf(edge.key);
    while (node != 0 && !std::ranges::equal(rules_[node].key.words, edge.key.words)) {
      node = rules_[node].next;
    }
    if (node == 0) node = Insert(edge);
    name.remove_prefix(std::min<size_t>(name.size(), CF_CHUNK));
  } while (!name.empty());
  return node;
}

std::vector<Slot> RuleTable::NodesTo(std::string_view path) {
  std::vector<Slot> nodes = {CF_PATH_ROOT};
  while (path.size() > 1) {
    const std::string_view name = path.substr(1, path.find('/', 1) - 1);
    nodes.push_back(Descend(nodes.back(), name));
    path.remove_prefix(name.size() + 1);
  }
  return nodes;
}

Slot RuleTable::Keep(std::string_view path) {
  const Slot node = NodesTo(path).back();
  ++users_[node];
  return node;
}

uint64_t RuleTable::HashOfName(std::string_view name) const {
  uint64_t hash = config_->hash_seed;
  for (size_t done = 0; done < name.size(); done += CF_CHUNK) {
    cf_key chunk{};
    CopyChunk(name.substr(done), chunk);
    hash = cf_mix(cf_mix(hash, chunk.place[0]), chunk.place[1]);
  }
  return hash;
}

uint64_t RuleTable::MacOfName(std::string_view name) const {
  cf_mac mac{};
  cf_mac_start(&mac, config_->hash_seed);
  for (size_t word = 0; word < (name.size() + 7) / 8 + CF_MAC_PADDING; ++word) {
    cf_key chunk{};
    CopyChunk(name.substr(std::min(8 * word, name.size())), chunk);
    cf_mac_add(&mac, chunk.place[0]);
  }
  return cf_mac_value(&mac);
}

std::vector<cf_rule> RuleTable::RulesFor(const NameScope& name, cf_rule pattern,
                                         cf_summary& summary) const {
  if (!name.is_pattern()) {
    cf_key start{};
    CopyChunk(name.name, start);
    SetBit(summary.names.lengths, name.name.size());
    SetBit(summary.names.starts, cf_start_bit(start.place[0]));
    return {WithKey(pattern, CF_LEVEL_NAME, HashOfName(name.name))};
  }
  AtomicStore(summary.names.lengths, ~__u64{0});
  AtomicStore(summary.names.starts, ~__u64{0});
  SetBit(summary.classes, CF_PATTERN_CLASSES + pattern.key.cls);
  return {WithKey(pattern, CF_LEVEL_PATTERN, HashOfName(name.end()), HashOfName(name.start())),
          WithLengths(WithKey(pattern, CF_LEVEL_PATTERN_LENGTHS, 0), name.start().size(),
                      name.end().size())};
}

uint32_t RuleTable::HashOfNames(const std::vector<Scope>& exceptions) const {
  std::set<uint64_t> hashes;
  for (const Scope& scope : exceptions) {
    const auto* name = std::get_if<NameScope>(&scope);
    if (name != nullptr) hashes.insert(HashOfName(name->name));
  }
  uint64_t all = config_->hash_seed;
  for (const uint64_t hash : hashes) all = cf_mix(all, hash);
  return hashes.empty() ? 0 : std::max(static_cast<uint32_t>(all), 1U);
}

// The hooks let a connection through if some request could be allowed. The broker judges each one.
void RuleTable::LinkHost(const cf_rule& pattern, const Scope& scope, cf_summary& summary,
                         std::vector<Slot>& linked) {
  if (pattern.excludes != 0 && HostsIn({{}, {scope}}).exclude.empty()) return;
  const HostScope& host = *HostOf(scope);
  cf_rule rule =
      WithKey(pattern, CF_LEVEL_HOST, KeyOfHost(config_->hash_seed, host.name, host.beneath));
  rule.first_port = host.first_port;
  rule.last_port = host.last_port;
  if (pattern.excludes == 0) SetBit(summary.classes, CF_HOST_CLASSES + pattern.key.cls);
  linked.push_back(Insert(rule));
}

void RuleTable::Link(const cf_rule& pattern, const std::vector<Scope>& scopes, cf_summary& summary,
                     std::vector<Slot>& linked) {
  const auto link_at = [&](uint16_t level, uint64_t place) {
    linked.push_back(Insert(WithKey(pattern, level, place)));
  };
  // A hook tries each pair of lengths once for each rule that has it.
  std::set<std::tuple<__u64, uint16_t, uint16_t>> lengths;
  const auto link_all = [&](const std::vector<cf_rule>& rules) {
    for (const cf_rule& rule : rules) {
      if (&rule == &rules.front() ||
          lengths.emplace(rule.key.place[0], rule.first_port, rule.last_port).second) {
        linked.push_back(Insert(rule));
      }
    }
  };
  std::set<Slot> above_exclusions;
  for (const Scope& scope : scopes) {
    if (const auto* place = std::get_if<PathScope>(&scope)) {
      const std::vector<Slot> nodes = NodesTo(place->path);
      SetBit(summary.classes, pattern.key.cls);
      link_at(CF_LEVEL_NODE, nodes.back());
      if (place->prefix) {
        SetBit(summary.classes, CF_PREFIX_CLASSES + pattern.key.cls);
        const Slot folder = nodes.end()[-2];
        const std::string start = place->path.substr(place->path.rfind('/') + 1);
        link_all({WithKey(pattern, CF_LEVEL_PREFIX, folder, MacOfName(start)),
                  WithLengths(WithKey(pattern, CF_LEVEL_PREFIX_LENGTH, folder), start.size(), 0)});
      }
      if (pattern.excludes != 0) above_exclusions.insert(nodes.begin(), nodes.end() - 1);
    } else if (const auto* name = std::get_if<NameScope>(&scope)) {
      link_all(RulesFor(*name, pattern, summary));
    } else if (const auto* socket = std::get_if<AbstractScope>(&scope)) {
      link_at(CF_LEVEL_NODE,
              socket->any ? CF_ABSTRACT_ROOT : Descend(CF_ABSTRACT_ROOT, socket->name));
    } else if (HostOf(scope) != nullptr) {
      LinkHost(pattern, scope, summary, linked);
    } else if (!std::holds_alternative<SecretScope>(scope)) {  // Those are the broker's alone.
      const auto* network = std::get_if<NetScope>(&scope);
      cf_rule rule = pattern;
      SetNetwork(network != nullptr ? *network : NetScope{.ipv6 = true}, rule);
      SetBit(summary.levels[rule.key.level / 64], rule.key.level);
      linked.push_back(Insert(rule));
    }
  }
  for (const Slot node : above_exclusions) link_at(CF_LEVEL_EXCLUDES_BENEATH, node);
}

void RuleTable::Release(Slot node, std::vector<Slot>& unlinked) {
  for (; IsEdge(node) && --users_.at(node) == 0; node = rules_[node].key.owner) {
    users_.erase(node);
    Remove(node);
    unlinked.push_back(node);
  }
}

void RuleTable::Unlink(std::vector<Slot>& slots) {
  std::vector<Slot> edges;
  for (const Slot slot : slots) {
    Remove(slot);
    Release(NodeUsedBy(rules_[slot]), edges);
  }
  slots.insert(slots.end(), edges.begin(), edges.end());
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
      if (const Slot node = NodeUsedBy(rules_[slot]); IsEdge(node)) ++users_[node];
      if (rules_[slot].key.owner_kind == CF_OWNER_NODE) {
        users_.try_emplace(slot);
      } else {
        linked.push_back(slot);
      }
    }
  }
  pool_.Adopt(in_use);
  return linked;
}

std::vector<Slot> RuleTable::UnlinkBareEdges() {
  std::vector<Slot> bare;
  for (const auto& [node, users] : users_) {
    if (users == 0) bare.push_back(node);
  }
  for (const Slot node : bare) users_.erase(node);
  Unlink(bare);
  return bare;
}

}  // namespace capfence
