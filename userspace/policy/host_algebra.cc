// A pattern is one host name, or all the names beneath one. Two patterns are disjoint or one holds
// the other, and beneath any name there is another that no scope mentions. So to compare two sets
// it is enough to test the patterns that they name.
#include <algorithm>
#include <boost/icl/interval_set.hpp>
#include <map>
#include <tuple>

#include "policy/algebra.h"

namespace capfence {
namespace {

using PortRange = boost::icl::right_open_interval<uint32_t>;
using PortSet = boost::icl::interval_set<uint32_t, std::less, PortRange>;

struct Pattern {
  std::string_view name;
  bool beneath = false;

  // A pattern comes before those that it holds.
  bool operator<(const Pattern& other) const {
    return std::tuple(name.size(), name, beneath) <
           std::tuple(other.name.size(), other.name, other.beneath);
  }
};

// It points into the scopes that it was made from.
using NameLayer = std::map<Pattern, PortSet>;

NameLayer LayerOf(std::initializer_list<const std::vector<Scope>*> lists) {
  NameLayer layer;
  for (const auto* list : lists) {
    for (const Scope& scope : *list) {
      if (const auto* host = std::get_if<HostScope>(&scope)) {
        layer[{host->name, host->beneath}] += PortRange(host->first_port, host->last_port + 1U);
      }
    }
  }
  return layer;
}

// The smallest pattern that holds this one, which must not be `*`.
Pattern Above(const Pattern& pattern) {
  const size_t dot = pattern.name.find('.');
  return {dot == std::string_view::npos ? "" : pattern.name.substr(dot + 1), true};
}

// The ports that `layer` has for all of `pattern`.
PortSet PortsAt(const NameLayer& layer, Pattern pattern) {
  for (PortSet ports;; pattern = Above(pattern)) {
    if (const auto found = layer.find(pattern); found != layer.end()) ports += found->second;
    if (pattern.name.empty()) return ports;
  }
}

struct Layers {
  explicit Layers(const ScopeSet& set)
      : allowed(LayerOf({&set.allow})), excluded(LayerOf({&set.exclude})) {}

  PortSet HeldAt(const Pattern& pattern) const {
    PortSet ports = PortsAt(allowed, pattern);
    return ports.empty() ? ports : ports - PortsAt(excluded, pattern);
  }

  NameLayer allowed;
  NameLayer excluded;
};

// Covers each wanted port with the widest pattern in `offered` that has it. It keeps whole port
// ranges, since a part of one may have no text: port 0 can be written only as "every port".
template <typename Offer>
NameLayer Choose(NameLayer needs, const Offer& offered) {
  NameLayer kept;
  while (!needs.empty()) {
    auto [pattern, needed] = *needs.rbegin();
    needs.erase(pattern);
    const PortSet only_here = pattern.name.empty() ? needed : needed - offered(Above(pattern));
    for (const PortRange& range : offered(pattern)) {
      if (!boost::icl::intersects(only_here, range)) continue;
      kept[pattern] += range;
      needed -= range;
    }
    if (!needed.empty()) needs[Above(pattern)] += needed;
  }
  return kept;
}

void Append(const NameLayer& layer, std::vector<Scope>& out) {
  for (const auto& [pattern, ports] : layer) {
    for (const PortRange& range : ports) {
      out.emplace_back(HostScope{std::string(pattern.name), pattern.beneath,
                                 static_cast<uint16_t>(range.lower()),
                                 static_cast<uint16_t>(range.upper() - 1)});
    }
  }
}

}  // namespace

bool HoldsNames(const HostScope& outer, const HostScope& inner) {
  if (outer.name == inner.name) return outer.beneath == inner.beneath;
  const size_t before = inner.name.size() - outer.name.size();
  return outer.beneath && (outer.name.empty() ||
                           (inner.name.ends_with(outer.name) && inner.name[before - 1] == '.'));
}

bool HasHosts(const std::vector<Scope>& scopes) {
  return std::ranges::any_of(
      scopes, [](const Scope& scope) { return std::holds_alternative<HostScope>(scope); });
}

bool HostCovers(const ScopeSet& outer, const ScopeSet& inner) {
  if (!HasHosts(inner.allow)) return true;
  const Layers out(outer);
  const Layers in(inner);
  const auto agrees = [&](const NameLayer::value_type& entry) {
    const PortSet held = in.HeldAt(entry.first);
    return held.empty() || (held - out.HeldAt(entry.first)).empty();
  };
  return std::ranges::all_of(in.allowed, agrees) && std::ranges::all_of(out.excluded, agrees);
}

void HostIntersect(const ScopeSet& a, const ScopeSet& b, ScopeSet& out) {
  if (!HasHosts(a.allow) || !HasHosts(b.allow)) return;
  const NameLayer in_a = LayerOf({&a.allow});
  const NameLayer in_b = LayerOf({&b.allow});
  const NameLayer in_neither = LayerOf({&a.exclude, &b.exclude});
  const auto both = [&](const Pattern& at) { return PortsAt(in_a, at) & PortsAt(in_b, at); };
  const auto excluded = [&](const Pattern& at) { return PortsAt(in_neither, at); };

  NameLayer needs = LayerOf({&a.allow, &b.allow, &a.exclude, &b.exclude});
  for (auto& [pattern, ports] : needs) ports = both(pattern) - excluded(pattern);
  const NameLayer allowed = Choose(needs, both);
  Append(allowed, out.allow);
  for (auto& [pattern, ports] : needs) ports = PortsAt(allowed, pattern) & excluded(pattern);
  Append(Choose(needs, excluded), out.exclude);
}

bool HostsOverlap(const HostScope& a, const HostScope& b) {
  return a.first_port <= b.last_port && b.first_port <= a.last_port &&
         (HoldsNames(a, b) || HoldsNames(b, a));
}

bool HostContains(const ScopeSet& set, const HostScope& object) {
  const auto holds = [&](const Scope& scope) {
    const auto* host = std::get_if<HostScope>(&scope);
    return host != nullptr && host->first_port <= object.first_port &&
           object.first_port <= host->last_port && HoldsNames(*host, object);
  };
  return std::ranges::any_of(set.allow, holds) && std::ranges::none_of(set.exclude, holds);
}

}  // namespace capfence
