// A pattern is one name, or all beneath one. Patterns nest, and beneath any name there is one that
// no scope mentions. So two sets that differ do so at a pattern that one of them has.
#include "policy/host_algebra.h"

#include <algorithm>
#include <boost/icl/interval_set.hpp>
#include <map>
#include <tuple>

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

// The ports that `layer` has for all of `pattern`.
PortSet PortsAt(const NameLayer& layer, Pattern pattern) {
  PortSet ports;
  while (true) {
    if (const auto found = layer.find(pattern); found != layer.end()) ports += found->second;
    if (pattern.name.empty()) return ports;
    const size_t dot = pattern.name.find('.');
    pattern = {dot == std::string_view::npos ? "" : pattern.name.substr(dot + 1), true};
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

// Keeps the ports that no pattern above has.
void Keep(const Pattern& pattern, PortSet ports, NameLayer& kept, std::vector<Scope>& out) {
  ports -= PortsAt(kept, pattern);
  for (const PortRange& range : ports) {
    out.emplace_back(HostScope{std::string(pattern.name), pattern.beneath,
                               static_cast<uint16_t>(range.lower()),
                               static_cast<uint16_t>(range.upper() - 1)});
  }
  kept[pattern] = std::move(ports);
}

}  // namespace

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
  const Layers in_a(a);
  const Layers in_b(b);
  NameLayer allowed;
  for (const auto& [pattern, ports] : LayerOf({&a.allow, &b.allow})) {
    const PortSet held = in_a.HeldAt(pattern);
    if (!held.empty()) Keep(pattern, held & in_b.HeldAt(pattern), allowed, out.allow);
  }
  NameLayer excluded;
  for (const auto& [pattern, ports] : LayerOf({&a.exclude, &b.exclude})) {
    Keep(pattern, ports & PortsAt(allowed, pattern), excluded, out.exclude);
  }
}

bool HostContains(const ScopeSet& set, const HostScope& object) {
  const auto holds = [&](const Scope& scope) {
    const auto* host = std::get_if<HostScope>(&scope);
    if (host == nullptr || object.first_port < host->first_port ||
        object.first_port > host->last_port)
      return false;
    if (!host->beneath) return host->name == object.name;
    const size_t before = object.name.size() - host->name.size();
    return host->name.empty() ||
           (object.name.ends_with(host->name) && before > 0 && object.name[before - 1] == '.');
  };
  return std::ranges::any_of(set.allow, holds) && std::ranges::none_of(set.exclude, holds);
}

}  // namespace capfence
