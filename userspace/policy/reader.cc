#include "policy/reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "policy/spelling.h"

namespace capfence {

Result<std::span<const Item>> Reader::Entries(const Item* table) const {
  if (table == nullptr) return std::span<const Item>();
  if (table->kind != Item::Kind::kTable) {
    return FailAt(*table, "{} must be a table, not {}", Quote(table->key), table->kind_name);
  }
  return table->children;
}

Result<> Reader::CheckKeys(const Item& table, std::initializer_list<std::string_view> keys) const {
  CF_ASSIGN(const auto entries, Entries(&table));
  for (const Item& entry : entries) {
    if (std::ranges::find(keys, entry.key) != keys.end()) continue;
    std::string hint = DidYouMean(entry.key, keys);
    if (hint.empty()) hint = fmt::format("; the keys here are {}", fmt::join(keys, ", "));
    return FailAt(entry, "unknown key {}{}", Quote(entry.key), hint);
  }
  return {};
}

Result<std::span<const Item>> Reader::Strings(const Item* array) const {
  if (array == nullptr) return std::span<const Item>();
  if (array->kind != Item::Kind::kArray) {
    return FailAt(*array, "{} must be an array of strings, not {}", Quote(array->key),
                  array->kind_name);
  }
  for (const Item& element : array->children) {
    if (element.kind == Item::Kind::kString) continue;
    return FailAt(element, "{} must hold only strings, not {}", Quote(array->key),
                  element.kind_name);
  }
  return array->children;
}

Result<std::span<const Item>> Reader::Rules(const Item* array) {
  CF_ASSIGN(const auto rules, Strings(array));
  const size_t room = options_.max_rules - rules_;
  if (rules.size() > room) {
    return LimitAt(rules[room], fmt::format("more than {} rules", options_.max_rules));
  }
  rules_ += rules.size();
  return rules;
}

}  // namespace capfence
