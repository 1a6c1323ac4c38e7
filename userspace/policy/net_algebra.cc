// Two networks are disjoint or one holds the other, so those that the scopes name form a tree at
// most 129 deep. The addresses of a node that lie in none of its children are all alike: the same
// scopes apply to them, those of the node and its ancestors. One walk, with a bit set of ports for
// each list of scopes, therefore sees every case. It costs nodes * port slices / 64, and one
// step for each slice of the result.
#include <algorithm>
#include <boost/dynamic_bitset.hpp>
#include <tuple>

#include "policy/algebra.h"
#include "policy/scope_text.h"

namespace capfence {
namespace {

using Address = __uint128_t;  // IPv4 fills the top 32 bits.

// The ports are cut into slices that no scope splits, so a few scopes need only a few bits. The
// last bit is never set, so every run of set bits has an end.
using SliceSet = boost::dynamic_bitset<>;

struct Run {
  size_t begin;
  size_t end;  // One past the last slice.
};

// The lists of scopes that a tree holds.
enum Layer : uint8_t { kAllowA, kExcludeA, kAllowB, kExcludeB, kKeptAllow, kKeptExclude, kLayers };

constexpr NetScope kMappedRange = {true, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff}, 96};

Address First(const NetScope& scope) {
  Address first = 0;
  for (const uint8_t byte : scope.address) first = first << 8 | byte;
  return first;
}

Address Last(const NetScope& scope) {
  return First(scope) | (scope.prefix >= 128 ? 0 : ~Address{0} >> scope.prefix);
}

bool HoldsAddress(const NetScope& network, const NetScope& of) {
  return network.ipv6 == of.ipv6 && First(network) <= First(of) && First(of) <= Last(network);
}

// Parents come before their children in this order.
auto NetworkOf(const NetScope& scope) { return std::tie(scope.ipv6, scope.address, scope.prefix); }

struct Node {
  NetScope network;
  std::array<std::vector<Run>, kLayers> ports;
  std::vector<Node> children;
  bool has_own_addresses = false;  // Some address of `network` is in no child.
};

SliceSet With(SliceSet ports, const Node& node, std::initializer_list<Layer> layers) {
  for (const Layer layer : layers) {
    for (const Run run : node.ports[layer]) ports.set(run.begin, run.end - run.begin, true);
  }
  return ports;
}

bool ChildrenLeaveGap(const Node& node) {
  Address next = First(node.network);
  for (const Node& child : node.children) {
    if (First(child.network) != next) return true;
    if (Last(child.network) == Last(node.network)) return false;
    next = Last(child.network) + 1;
  }
  return true;
}

class Tree {
 public:
  Tree(const ScopeSet& a, const ScopeSet& b) {
    Collect(a.allow, kAllowA);
    Collect(a.exclude, kExcludeA);
    Collect(b.allow, kAllowB);
    Collect(b.exclude, kExcludeB);
    std::ranges::sort(cuts_);
    cuts_.erase(std::unique(cuts_.begin(), cuts_.end()), cuts_.end());
    std::ranges::sort(entries_, {}, [](const Entry& entry) { return NetworkOf(*entry.scope); });
    for (size_t next = 0; next < entries_.size();) roots_.push_back(Build(next));
  }

  std::vector<Node>& roots() { return roots_; }
  SliceSet NoPorts() const { return SliceSet(cuts_.size()); }

  void Write(const Node& node, Layer layer, std::vector<Scope>& out) const {
    NetScope scope = node.network;
    for (const Run run : node.ports[layer]) {
      scope.first_port = static_cast<uint16_t>(cuts_[run.begin]);
      scope.last_port = static_cast<uint16_t>(cuts_[run.end] - 1);
      out.emplace_back(scope);
    }
    for (const Node& child : node.children) Write(child, layer, out);
  }

 private:
  struct Entry {
    const NetScope* scope;
    std::optional<Layer> layer;  // None for a network that only needs a node.
  };

  void Collect(const std::vector<Scope>& scopes, Layer layer) {
    for (const Scope& scope : scopes) {
      const auto* net = std::get_if<NetScope>(&scope);
      if (net == nullptr) continue;
      entries_.push_back({net, layer});
      cuts_.push_back(net->first_port);
      cuts_.push_back(net->last_port + 1U);
      if (HoldsAddress(*net, kMappedRange)) entries_.push_back({&kMappedRange});
    }
  }

  size_t SliceAt(uint32_t port) const {
    return std::ranges::lower_bound(cuts_, port) - cuts_.begin();
  }

  // The node of entry `next`, which it moves past all that the node holds.
  Node Build(size_t& next) const {
    Node node{.network = *entries_[next].scope};
    while (next < entries_.size() && HoldsAddress(node.network, *entries_[next].scope)) {
      const auto& [scope, layer] = entries_[next];
      if (NetworkOf(*scope) != NetworkOf(node.network)) {
        node.children.push_back(Build(next));
        continue;
      }
      if (layer) {
        node.ports[*layer].push_back({SliceAt(scope->first_port), SliceAt(scope->last_port + 1U)});
      }
      ++next;
    }
    const bool mapped = node.network.ipv6 && !Unmapped(node.network).ipv6;
    node.has_own_addresses = !mapped && ChildrenLeaveGap(node);
    return node;
  }

  std::vector<Entry> entries_;
  std::vector<uint32_t> cuts_;  // Slice i is the ports from cuts_[i] to just below cuts_[i + 1].
  std::vector<Node> roots_;
};

// The ports that the scopes of a node and its ancestors name, for one set.
struct SetPorts {
  SliceSet allowed;
  SliceSet excluded;

  SetPorts At(const Node& node, Layer allow, Layer exclude) const {
    return {With(allowed, node, {allow}), With(excluded, node, {exclude})};
  }
  SliceSet Held() const { return allowed - excluded; }
};

bool ACoversB(const Node& node, const SetPorts& a_above, const SetPorts& b_above) {
  const SetPorts a = a_above.At(node, kAllowA, kExcludeA);
  const SetPorts b = b_above.At(node, kAllowB, kExcludeB);
  if (node.has_own_addresses && !b.Held().is_subset_of(a.Held())) return false;
  return std::ranges::all_of(node.children, [&](auto& child) { return ACoversB(child, a, b); });
}

// Keeps each run of ports in `here` that is still in `needed` and that no ancestor covers, and
// removes it from `needed`. Children choose first, so no kept run is redundant.
void KeepRuns(const SliceSet& here, const SliceSet& above, SliceSet& needed,
              std::vector<Run>& kept) {
  const SliceSet only_here = (needed & here) - above;
  if (only_here.none()) return;
  const SliceSet gaps = ~here;
  for (size_t slice = only_here.find_first(); slice != SliceSet::npos;
       slice = only_here.find_next(kept.back().end)) {
    Run run = {slice, gaps.find_next(slice)};
    while (run.begin > 0 && here[run.begin - 1]) --run.begin;
    needed.reset(run.begin, run.end - run.begin);
    kept.push_back(run);
  }
}

// The same as SetPorts, for two sets whose exclusions are pooled.
struct PairPorts {
  SliceSet a;
  SliceSet b;
  SliceSet excluded;
};

// Fills kKeptAllow. Returns the ports that some address of `node` still needs from an ancestor.
SliceSet ChooseAllows(const Tree& tree, Node& node, const PairPorts& above) {
  const PairPorts here = {With(above.a, node, {kAllowA}), With(above.b, node, {kAllowB}),
                          With(above.excluded, node, {kExcludeA, kExcludeB})};
  const SliceSet both = here.a & here.b;
  SliceSet needed = node.has_own_addresses ? both - here.excluded : tree.NoPorts();
  for (Node& child : node.children) needed |= ChooseAllows(tree, child, here);
  KeepRuns(both, above.a & above.b, needed, node.ports[kKeptAllow]);
  return needed;
}

// The same for kKeptExclude: an exclusion is needed only where a kept scope allows.
SliceSet ChooseExclusions(const Tree& tree, Node& node, const SetPorts& above) {
  const SetPorts here = {With(above.allowed, node, {kKeptAllow}),
                         With(above.excluded, node, {kExcludeA, kExcludeB})};
  SliceSet needed = node.has_own_addresses ? here.allowed : tree.NoPorts();
  for (Node& child : node.children) needed |= ChooseExclusions(tree, child, here);
  KeepRuns(here.excluded, above.excluded, needed, node.ports[kKeptExclude]);
  return needed;
}

// The usual case, which needs no tree: one scope, within one of the other set's.
bool IsWithinOneScope(const ScopeSet& inner, const ScopeSet& outer) {
  if (inner.allow.size() != 1 || !inner.exclude.empty() || !outer.exclude.empty()) return false;
  const auto* small = std::get_if<NetScope>(&inner.allow.front());
  return small != nullptr && std::ranges::any_of(outer.allow, [&](const Scope& scope) {
           const auto* large = std::get_if<NetScope>(&scope);
           return large != nullptr && large->prefix <= small->prefix &&
                  HoldsAddress(*large, *small) && large->first_port <= small->first_port &&
                  small->last_port <= large->last_port;
         });
}

}  // namespace

bool NetCovers(const ScopeSet& outer, const ScopeSet& inner) {
  if (IsWithinOneScope(inner, outer)) return true;
  Tree tree(outer, inner);
  const SetPorts none = {tree.NoPorts(), tree.NoPorts()};
  return std::ranges::all_of(tree.roots(), [&](auto& root) { return ACoversB(root, none, none); });
}

void NetIntersect(const ScopeSet& a, const ScopeSet& b, ScopeSet& out) {
  if (IsWithinOneScope(a, b)) return out.allow.push_back(a.allow.front());
  Tree tree(a, b);
  const SliceSet none = tree.NoPorts();
  for (Node& root : tree.roots()) {
    ChooseAllows(tree, root, {none, none, none});
    ChooseExclusions(tree, root, {none, none});
    tree.Write(root, kKeptAllow, out.allow);
    tree.Write(root, kKeptExclude, out.exclude);
  }
}

bool NetsOverlap(const NetScope& a, const NetScope& b) {
  return (HoldsAddress(a, b) || HoldsAddress(b, a)) && a.first_port <= b.last_port &&
         b.first_port <= a.last_port;
}

bool NetContains(const ScopeSet& set, const NetScope& object) {
  const auto holds = [point = Unmapped(object)](const Scope& scope) {
    const auto* net = std::get_if<NetScope>(&scope);
    return net != nullptr && HoldsAddress(*net, point) && net->first_port <= point.first_port &&
           point.first_port <= net->last_port;
  };
  return std::ranges::any_of(set.allow, holds) && std::ranges::none_of(set.exclude, holds);
}

}  // namespace capfence
