// The algebra against brute force. Scopes are drawn from a small world, whose objects include one
// of every kind that those scopes can tell apart.
#include <fnmatch.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <bitset>
#include <filesystem>

#include "policy/policy.h"
#include "policy/scope_text.h"
#include "tests/unit/policy/helpers.h"

namespace capfence {
namespace {

constexpr Class kNet = Class::kNetConnect;
constexpr Class kUnix = Class::kUnixConnect;

struct World {
  Class cls;
  Texts allowable;
  Texts excludable;
  std::vector<Scope> objects;
};

// An address among them must have no bearing on a name.
World HostWorld() {
  World world{kNet, {"0.0.0.0/0"}, {}, {Must(ParseScope(kNet, "1.1.1.1:80", Use::kAllow))}};
  for (const std::string name :
       {"*", "com", "*.com", "a.com", "*.a.com", "ba.com", "b.a.com", "*.b.a.com"}) {
    for (const char* ports : {"", "", ":1-65535", ":1-80", ":80", ":81-443", ":444-65535"}) {
      world.allowable.push_back(name + ports);
    }
  }
  world.excludable = world.allowable;
  for (const char* name :
       {"org", "com", "x.com", "a.com", "ba.com", "x.a.com", "b.a.com", "x.y.b.a.com"}) {
    for (const uint16_t port : {0, 1, 80, 81, 65535})
      world.objects.emplace_back(HostScope{name, false, port, port});
  }
  return world;
}

World NetWorld() {
  World world{kNet};
  // The last three networks fill ::fffe:0:0/95, apart from the mapped range.
  for (const std::string network : {"0.0.0.0/0",
                                    "0.0.0.0/1",
                                    "128.0.0.0/1",
                                    "10.0.0.0/30",
                                    "10.0.0.0/31",
                                    "10.0.0.2/31",
                                    "10.0.0.2",
                                    "10.0.0.3",
                                    "255.255.255.255",
                                    "[::ffff:10.0.0.0]/127",
                                    "[::]/0",
                                    "[::]/1",
                                    "[8000::]/1",
                                    "[::]/127",
                                    "[::]",
                                    "[::1]",
                                    "[::fffe:0:0]/95",
                                    "[::fffe:0:0]/96",
                                    "[::fffe:0:0]/97",
                                    "[::fffe:8000:0]/97"}) {
    for (const char* ports : {"", "", ":1-65535", ":1-80", ":80", ":81-443", ":444-65535"}) {
      world.allowable.push_back(network + ports);
    }
  }
  world.excludable = world.allowable;
  for (const char* address :
       {"1.1.1.1", "10.0.0.0", "10.0.0.2", "10.0.0.3", "200.0.0.0", "255.255.255.255", "[::]",
        "[::1]", "[::2]", "[::fffe:0:1]", "[::fffe:8000:1]", "[8000::]"}) {
    auto object = std::get<NetScope>(Must(ParseScope(kNet, address, Use::kAllow)));
    for (const uint16_t port : {0, 1, 80, 81, 65535}) {
      object.first_port = object.last_port = port;
      world.objects.emplace_back(object);
    }
  }
  return world;
}

World PlaceWorld() {
  World world{kUnix};
  world.allowable = {"/",    "/a",     "/a.b",   "/b", "/a/a", "/a/b",
                     "/b/a", "/a.b/b", "/a/b/a", "@*", "@a",   "@b"};
  world.excludable = world.allowable;
  world.excludable.insert(world.excludable.end(), {"**/a", "**/b", "**/a.b", "**/c"});
  world.objects = {AbstractScope{.name = "a"}, AbstractScope{.name = "b"},
                   AbstractScope{.name = "other"}};
  for (const std::string& path : world.allowable) {
    if (path[0] != '/') continue;
    world.objects.emplace_back(PathScope{path});
    for (const char* below : {"/x", "/x/a", "/x/b", "/x/a.b", "/x/c"}) {
      world.objects.emplace_back(PathScope{(path == "/" ? "" : path) + below});
    }
  }
  return world;
}

// "/x" and "/ax" stand for the names that no scope has in full.
World WildcardWorld() {
  World world{Class::kFsRead};
  world.allowable = {"/", "/a", "/a*", "/ab", "/ab*", "/b", "/b/a", "/b/a*"};
  world.excludable = {"/a", "/ab", "/b/a", "**/a", "**/a*", "**/*b", "**/a*b", "**/ab", "**/c*"};
  for (const std::string top :
       {"", "/x", "/a", "/ax", "/ab", "/abx", "/b", "/b/x", "/b/a", "/b/ax"}) {
    world.objects.emplace_back(PathScope{top.empty() ? "/" : top});
    for (const char* below : {"/x/a", "/x/ax", "/x/xb", "/x/axb", "/x/ab", "/x/cx"}) {
      world.objects.emplace_back(PathScope{top + below});
    }
  }
  return world;
}

World RequestWorld() {
  World world{Class::kNetHttp, {"*"}};
  for (const char* method : {"*", "GET", "PUT"}) {
    for (const char* host : {"*.com", "a.com", "a.com:*"}) {
      for (const char* path : {"/", "/a", "/ab", "/a/b"})
        world.allowable.push_back(fmt::format("{} https://{}{}", method, host, path));
    }
  }
  world.excludable = world.allowable;
  for (const char* method : {"GET", "PUT", "POST"}) {
    for (const char* host : {"org", "x.com", "a.com", "a.com:1"}) {
      for (const char* path : {"/x", "/a", "/ab", "/a/b/x"})
        world.objects.emplace_back(
            Must(ParseHttpRequest(fmt::format("{} https://{}{}", method, host, path))));
    }
  }
  return world;
}

bool Matches(const NameScope& scope, const std::string& path) {
  std::string pattern = scope.name;
  std::ranges::replace(pattern, '/', '*');
  return std::ranges::any_of(std::filesystem::path(path).relative_path(), [&](const auto& name) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

bool Matches(const NetScope& scope, const NetScope& object) {
  for (int bit = 0; bit < scope.prefix; ++bit) {
    if ((scope.address[bit / 8] ^ object.address[bit / 8]) & 0x80 >> bit % 8) return false;
  }
  return scope.ipv6 == object.ipv6 && scope.first_port <= object.first_port &&
         object.first_port <= scope.last_port;
}

bool Matches(const HostScope& scope, const HostScope& object) {
  const std::string suffix = scope.name.empty() ? "" : "." + scope.name;
  return (scope.beneath ? object.name.ends_with(suffix) : object.name == scope.name) &&
         scope.first_port <= object.first_port && object.first_port <= scope.last_port;
}

bool Matches(const HttpScope& scope, const HttpScope& object) {
  return (scope.method.empty() || scope.method == object.method) &&
         Matches(scope.host, object.host) &&
         (scope.path == "/" || (object.path + "/").starts_with(scope.path + "/"));
}

bool Matches(const Scope& scope, const Scope& object) {
  if (const auto* rule = std::get_if<HttpScope>(&scope))
    return Matches(*rule, std::get<HttpScope>(object));
  if (std::holds_alternative<HostScope>(scope) != std::holds_alternative<HostScope>(object))
    return false;
  if (const auto* host = std::get_if<HostScope>(&scope))
    return Matches(*host, std::get<HostScope>(object));
  if (const auto* net = std::get_if<NetScope>(&scope)) {
    return Matches(*net, std::get<NetScope>(object));
  }
  const auto* path = std::get_if<PathScope>(&object);
  if (path == nullptr) return scope == object || scope == Scope(AbstractScope{.any = true});
  if (const auto* name = std::get_if<NameScope>(&scope)) return Matches(*name, path->path);
  const auto* top = std::get_if<PathScope>(&scope);
  if (top != nullptr && top->prefix) return path->path.starts_with(top->path);
  return top != nullptr && (top->path == "/" || (path->path + "/").starts_with(top->path + "/"));
}

using Members = std::bitset<128>;

Members MembersOf(const World& world, const ScopeSet& set) {
  Members members;
  for (size_t i = 0; i < world.objects.size(); ++i) {
    const auto matches = [&](const Scope& scope) { return Matches(scope, world.objects[i]); };
    members.set(
        i, std::ranges::any_of(set.allow, matches) && std::ranges::none_of(set.exclude, matches));
  }
  return members;
}

size_t Below(size_t limit) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, limit)); }

Texts Some(const Texts& from, size_t most) {
  Texts picked(Below(most + 1));
  for (std::string& text : picked) text = from[Below(from.size())];
  return picked;
}

ScopeSet AnySet(const World& world) {
  const Texts allow = Some(world.allowable, 8);
  return SetOf(world.cls, allow, Some(world.excludable, 3));
}

void CheckNoScopeIsSpare(const World& world, const ScopeSet& set) {
  for (const auto list : {&ScopeSet::allow, &ScopeSet::exclude}) {
    for (ptrdiff_t i = 0; i < std::ssize(set.*list); ++i) {
      ScopeSet without = set;
      (without.*list).erase((without.*list).begin() + i);
      RC_ASSERT(MembersOf(world, without) != MembersOf(world, set));
    }
  }
}

void CheckQuestions(const World& world, const ScopeSet& a, const ScopeSet& b) {
  const Members in_a = MembersOf(world, a);
  const Members in_b = MembersOf(world, b);
  RC_ASSERT(IsEmpty(a) == in_a.none());
  RC_ASSERT(Covers(a, b) == (in_b & ~in_a).none());
  RC_ASSERT(Covers(b, a) == (in_a & ~in_b).none());
  for (size_t i = 0; i < world.objects.size(); ++i) {
    RC_ASSERT(Contains(a, world.objects[i]) == in_a[i]);
  }
}

void CheckAgainstBruteForce(const World& world) {
  for (int round = 0; round < 4; ++round) {
    const ScopeSet a = AnySet(world);
    const ScopeSet b = AnySet(world);
    const ScopeSet both = Intersect(a, b);
    RC_LOG() << "a:" << a << "\nb:" << b << "\nboth:" << both << "\n";
    RC_ASSERT(MembersOf(world, both) == (MembersOf(world, a) & MembersOf(world, b)));
    RC_ASSERT(SetOf(world.cls, FormatScopes(both.allow), FormatScopes(both.exclude)) == both);
    CheckNoScopeIsSpare(world, both);
    CheckQuestions(world, a, b);
    CheckQuestions(world, both, a);  // Two random sets seldom cover each other.
  }
}

RC_GTEST_PROP(AlgebraTest, NetworksAgreeWithBruteForce, ()) {
  static const World world = NetWorld();
  CheckAgainstBruteForce(world);
}

RC_GTEST_PROP(AlgebraTest, HostNamesAgreeWithBruteForce, ()) {
  static const World world = HostWorld();
  CheckAgainstBruteForce(world);
}

RC_GTEST_PROP(AlgebraTest, RequestsAgreeWithBruteForce, ()) {
  static const World world = RequestWorld();
  const ScopeSet a = AnySet(world);
  const ScopeSet b = AnySet(world);
  const ScopeSet both = Intersect(a, b);
  RC_LOG() << "a:" << a << "\nb:" << b << "\nboth:" << both << "\n";
  RC_ASSERT(MembersOf(world, both) == (MembersOf(world, a) & MembersOf(world, b)));
  CheckQuestions(world, a, b);
  CheckQuestions(world, both, a);
}

RC_GTEST_PROP(AlgebraTest, PathsNamesAndAbstractSocketsAgreeWithBruteForce, ()) {
  static const World world = PlaceWorld();
  CheckAgainstBruteForce(world);
}

RC_GTEST_PROP(AlgebraTest, PrefixesAndPatternsAgreeWithBruteForce, ()) {
  static const World world = WildcardWorld();
  const ScopeSet a = AnySet(world);
  const ScopeSet b = AnySet(world);
  const ScopeSet both = Intersect(a, b);
  RC_LOG() << "a:" << a << "\nb:" << b << "\nboth:" << both << "\n";
  RC_ASSERT(MembersOf(world, both) == (MembersOf(world, a) & MembersOf(world, b)));
  RC_ASSERT(SetOf(world.cls, FormatScopes(both.allow), FormatScopes(both.exclude)) == both);
  CheckQuestions(world, a, b);
  CheckQuestions(world, both, a);
}

RC_GTEST_PROP(AlgebraTest, AnIndexedRuleGivesWhatAPlainIntersectionDoes, ()) {
  static const std::array worlds = {NetWorld(), HostWorld(), PlaceWorld(), WildcardWorld(),
                                    RequestWorld()};
  for (const World& world : worlds) {
    ClassRule rule = ClassRule::Of(AnySet(world));
    rule.index = std::make_shared<const ScopeIndex>(rule.scopes);
    const ScopeSet wanted = AnySet(world);
    RC_LOG() << "rule:" << rule.scopes << "\nwanted:" << wanted << "\n";
    const Members both = MembersOf(world, rule.scopes) & MembersOf(world, wanted);
    RC_ASSERT(MembersOf(world, rule.Within(wanted)) == both);
    RC_ASSERT(rule.AllowsSome(wanted) == both.any());
  }
}

// Enough ranges that the bit sets of ports span several words.
RC_GTEST_PROP(AlgebraTest, ManyPortRangesAgreeWithBruteForce, ()) {
  constexpr size_t kPorts = 400;
  std::array<ScopeSet, 2> sets;
  std::array<std::bitset<kPorts + 16>, 2> ports;
  for (size_t i = 0; i < 200; ++i) {
    const auto first = static_cast<uint16_t>(1 + Below(kPorts));
    const auto last = static_cast<uint16_t>(first + Below(14));
    sets[i % 2].allow.emplace_back(NetScope{.first_port = first, .last_port = last});
    for (size_t port = first; port <= last; ++port) ports[i % 2].set(port);
  }
  const auto expected = ports[0] & ports[1];
  const ScopeSet both = Intersect(sets[0], sets[1]);
  RC_ASSERT(both.allow.size() == (expected & ~(expected << 1)).count());
  for (size_t port = 0; port < expected.size(); ++port) {
    RC_ASSERT(Contains(both, NetScope{.first_port = static_cast<uint16_t>(port)}) ==
              expected[port]);
  }
}

TEST(AlgebraTest, WhatNamesHaveInCommonCanBeWrittenDown) {
  const ScopeSet both = Intersect(SetOf(kNet, {"*.com"}, {"b.com:443"}),
                                  SetOf(kNet, {"a.com", "b.com", "*.com:1-65535"}));
  EXPECT_EQ(both, SetOf(kNet, {"*.com:1-65535", "a.com", "b.com"}, {"b.com:443"}));
}

TEST(AlgebraTest, TheMappedRangeHoldsNoIpv6Objects) {
  EXPECT_TRUE(IsEmpty(SetOf(kNet, {"::fffe:0:0/95"}, {"::fffe:0:0/96"})));
  EXPECT_FALSE(Covers(SetOf(kNet, {"::/0"}), SetOf(kNet, {"::ffff:10.0.0.1"})));
  const NetScope mapped = {
      true, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 10, 0, 0, 1}, 128, 1, 1};
  EXPECT_FALSE(Contains(SetOf(kNet, {"::/0"}), mapped));
  EXPECT_TRUE(Contains(SetOf(kNet, {"10.0.0.1"}), mapped));
}

TEST(AlgebraTest, EverythingCoversEachClassInFull) {
  for (const Class cls : kAllClasses) {
    EXPECT_FALSE(IsEmpty(Everything(cls)));
    EXPECT_FALSE(Covers({}, Everything(cls)));
    EXPECT_EQ(Intersect(Everything(cls), Everything(cls)), Everything(cls));
    EXPECT_EQ(Intersect(Everything(cls), {}), ScopeSet{});
  }
  EXPECT_TRUE(Contains(Everything(Class::kNetRaw), WholeScope{}));
}

TEST(AlgebraTest, ExcludingALocalAddressExcludesTheWildcard) {
  const ScopeSet set =
      SetOf(Class::kNetBind, {"0.0.0.0/0", "::/0", "::/0"}, {"10.0.0.1:80", "::1"});
  EXPECT_EQ(FormatScopes(set.allow), (Texts{"0.0.0.0/0", "[::]/0"}));
  EXPECT_EQ(FormatScopes(set.exclude), (Texts{"10.0.0.1:80", "[::1]", "0.0.0.0:80", "[::]"}));
  EXPECT_EQ(MakeScopeSet(Class::kNetBind, set.allow, set.exclude), set);
}

void ExpectIntersection(const ScopeSet& a, const ScopeSet& b, size_t scopes_in_both) {
  const ScopeSet both = Intersect(a, b);
  EXPECT_EQ(both.allow.size() + both.exclude.size(), scopes_in_both);
  EXPECT_TRUE(Covers(a, both));
  EXPECT_TRUE(Covers(b, both));
  EXPECT_FALSE(Covers(b, a));
}

TEST(AlgebraTest, HoldsAtTheLimitOnRules) {
  std::array<Texts, 5> lists;
  auto& [hosts, ports, nested_ports, paths, names] = lists;
  for (int i = 0; i < 4096; ++i) {
    hosts.push_back(fmt::format("10.0.{}.{}", i / 128, i % 128 * 2));
    ports.push_back(fmt::format("0.0.0.0/0:{}", 2 * i + 1));
    nested_ports.push_back(fmt::format("0.0.0.0/0:{}-{}", i + 1, 65535 - i));
    paths.push_back(fmt::format("/{0}/{0}/{1}", std::string(100, 'a'), i));
    names.push_back(fmt::format("**/n{}", i));
  }
  ExpectIntersection(SetOf(kNet, hosts), SetOf(kNet, nested_ports), 4096);
  ExpectIntersection(SetOf(kNet, hosts), SetOf(kNet, {"0.0.0.0/0"}, ports), 8192);
  ExpectIntersection(SetOf(kUnix, paths), SetOf(kUnix, {"/"}, names), 8192);
}

}  // namespace
}  // namespace capfence
