#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tests/unit/policy/helpers.h"

namespace capfence {
namespace {

using ::testing::HasSubstr;

constexpr Class kNet = Class::kNetConnect;
constexpr Class kFile = Class::kFsRead;
constexpr Class kUnix = Class::kUnixConnect;

struct Row {
  Class cls;
  std::string text;
  std::string expected;
};

std::string Repeat(std::string_view text, int times) {
  std::string repeated;
  while (times-- > 0) repeated += text;
  return repeated;
}

TEST(ScopeTest, EachSpellingHasOneCanonicalText) {
  const std::vector<Row> rows = {
      {kNet, "127.0.0.1/32", "127.0.0.1"},
      {kNet, "10.1.0.0/16:443-443", "10.1.0.0/16:443"},
      {kNet, "0.0.0.0/0:1-65535", "0.0.0.0/0:1-65535"},
      {kNet, "[::1]:8000-8999", "[::1]:8000-8999"},
      {kNet, "::1", "[::1]"},
      {kNet, "2001:0DB8::/32", "[2001:db8::]/32"},
      {kNet, "2001:db8:0:0:0:0:0:1", "[2001:db8::1]"},
      {kNet, "[2001:db8::/32]:443", "[2001:db8::]/32:443"},
      {kNet, "::ffff:127.0.0.2", "127.0.0.2"},
      {kNet, "[::ffff:a00:0]/104:53", "10.0.0.0/8:53"},
      {kNet, "::ffff:0:0/96", "0.0.0.0/0"},
      {kNet, "API.Example.COM.:443", "api.example.com:443"},
      {kNet, "*.Example.com.:80-81", "*.example.com:80-81"},
      {kNet, "*", "*"},
      {kNet, "*:443-443", "*:443"},
      {kNet, "_srv.0x.1e100", "_srv.0x.1e100"},
      {kFile, "//srv/./agents//", "/srv/agents"},
      {kFile, "/.", "/"},
      {kFile, "/my files/caf\xc3\xa9/...", "/my files/caf\xc3\xa9/..."},
      {kFile, "/usr/bin/[", "/usr/bin/["},
      {kFile, R"(/a\x2A\x62\x20)", R"(/a\x2ab\x20)"},
      {kFile, "/\xff", R"(/\xff)"},
      {kFile, Repeat("/a", 2046) + "/bc", Repeat("/a", 2046) + "/bc"},
      {kFile, "**/.git/", "**/.git"},
      {kUnix, "@*", "@*"},
      {kUnix, R"(@\x2a)", R"(@\x2a)"},
      {kUnix, R"(@/tmp//x\x00)", R"(@/tmp//x\x00)"},
  };
  for (const auto& [cls, text, canonical] : rows) {
    const Scope scope = Must(ParseScope(cls, text, Use::kExclude));
    EXPECT_EQ(FormatScope(scope), canonical);
    EXPECT_TRUE(Must(ParseScope(cls, canonical, Use::kExclude)) == scope) << text;
  }
}

TEST(ScopeTest, ABadScopeGetsItsCause) {
  const std::vector<Row> rows = {
      {kNet, "", "it is empty"},
      {kNet, "10.1.2.3/8", "ambiguous: write 10.0.0.0/8 for the network, or 10.1.2.3 for one"},
      {kNet, "[2001:db8::1]/32:1", "[2001:db8::]/32:1 for the network, or [2001:db8::1]:1 for"},
      {kNet, "::ffff:10.1.2.3/104", "write 10.0.0.0/8 for the network"},
      {kNet, "::1:443", "ambiguous: write [::1:443] for an address, or [::1]:443 for a port"},
      {kNet, "::1:8000-8999", "needs brackets"},
      {kNet, "2001:db8::/32:443", "needs brackets"},
      {kNet, "010.0.0.1", "leading zero"},
      {kNet, "::ffff:10.0.0.01", "leading zero"},
      {kNet, "10.0.0.0/08", "prefix length \"08\" has a leading zero"},
      {kNet, "10.0.0.1:080", "port \"080\" has a leading zero"},
      {kNet, "10.0.0.0/33", "not a number from 0 to 32"},
      {kNet, "::/129", "not a number from 0 to 128"},
      {kNet, "10.0.0.1:0", "0 is not a port"},
      {kNet, "10.0.0.1:0-80", "0 is not a port"},
      {kNet, "10.0.0.1:65536", "not a number from 1 to 65535"},
      {kNet, "10.0.0.1:", "port \"\" is not a number"},
      {kNet, "10.0.0.1:https", "port \"https\" is not a number"},
      {kNet, "10.0.0.1:90-80", "reversed; write 80-90"},
      {kNet, "10.0.0.1:80,443", "comma"},
      {kNet, "fe80::1%eth0", "zone"},
      {Class::kNetBind, "example.com:443", "host names are only for net:connect"},
      {kNet, "a*.example.com", "whole first label"},
      {kNet, "*.*.example.com", "whole first label"},
      {kNet, ".example.com", "empty label"},
      {kNet, "example.com..", "empty label"},
      {kNet, "example.com/api", "only letters"},
      {kNet, "user@example.com", "only letters"},
      {kNet, std::string("a.com\0.b.com", 12), "only letters"},
      {kNet, "caf\xc3\xa9.example", "xn--"},
      {kNet, "0x7f000001", "cannot end in a number"},
      {kNet, "0x7f.1", "cannot end in a number"},
      {kNet, Repeat("a", 64) + ".com", "the most is 63"},
      {kNet, Repeat("a.", 126) + "bc", "the most is 253"},
      {kNet, "example.com:0", "0 is not a port"},
      {kNet, "https://10.0.0.1", "URL"},
      {kNet, "10.0.*.*", "wildcard"},
      {kNet, "10.0.0.1-10.0.0.9", "address ranges"},
      {kNet, "10.1", "four numbers"},
      {kNet, std::string("10.0.0.1\0", 9), "four numbers"},
      {kNet, ":443", "address is missing"},
      {kNet, "[10.0.0.1]", "only for IPv6"},
      {kNet, "[::1", "closing ]"},
      {kNet, "[::1]443", "can follow the ]"},
      {kNet, "[::/8]/8", "two prefix lengths"},
      {kNet, "1::2::3", "not an IPv6 address"},
      {kFile, "etc", "must be absolute"},
      {kFile, "~/.ssh", "must be absolute"},
      {kFile, " /etc", "starts with white space"},
      {kFile, "/etc/shadow ", "ends with white space"},
      {kFile, "/etc/shadow\u00a0", "ends with white space"},
      {kFile, "/tmp\new", "control character"},
      {kFile, "/a/../b", "cannot hold \"..\""},
      {kFile, R"(/a/\x2e\x2e)", "cannot hold \"..\""},
      {kFile, R"(/a\x00)", "NUL"},
      {kFile, "/" + Repeat("a", 256), "256 bytes; the most is 255"},
      {kFile, Repeat("/a", 2048), "4096 bytes; the most is 4095"},
      {kFile, "*.pem", "globs are not supported"},
      {kFile, "/home/*/.ssh", R"(a literal * is \x2a)"},
      {kFile, "/srv/**", "globs are not supported"},
      {kFile, "/dev/sd?", "globs are not supported"},
      {kFile, "/dev/sd[a-z]", "globs are not supported"},
      {kFile, "/etc/{shadow,gshadow}", "globs are not supported"},
      {kFile, "**/*.p*m", "globs are not supported"},
      {kFile, "**/k.{pem,key}", "globs are not supported"},
      {kFile, "**/*", "would exclude everything"},
      {kFile, "**/a/b", "one name, not a path"},
      {kFile, "**/", "needs a name"},
      {kFile, "**/..", "cannot hold \"..\""},
      {kFile, "**/ .env", "starts with white space"},
      {kFile, "@bus", "only for unix:connect"},
      {kUnix, "@", "needs a name"},
      {kUnix, "@bus-*", "globs are not supported"},
      {kUnix, "@" + Repeat("a", 108), "the most is 107"},
      {Class::kNetRaw, "10.0.0.1", "takes no scope"},
      {Class::kNetRaw, "", "takes no scope"},
  };
  for (const auto& [cls, text, cause] : rows) {
    const auto scope = ParseScope(cls, text, Use::kExclude);
    EXPECT_THAT(DetailOf(scope), HasSubstr(cause)) << text;
    EXPECT_TRUE(!scope && scope.error().code == Code::kBadScope) << text;
  }
  EXPECT_EQ(DetailOf(ParseScope(kFile, "**/.env", Use::kAllow)),
            "bad fs:read scope \"**/.env\": **/NAME can only deny or except");
}

TEST(ScopeTest, GrantsAndClassNames) {
  EXPECT_EQ(FormatGrant(Must(ParseGrant(" FS:Read =/a=b/"))), "fs:read=/a=b");
  EXPECT_EQ(FormatGrant(Must(ParseGrant("net:raw"))), "net:raw");
  EXPECT_THAT(DetailOf(ParseGrant("net:raw=")), HasSubstr("takes no scope"));
  EXPECT_THAT(DetailOf(ParseGrant("fs:read")), HasSubstr("needs a scope"));
  EXPECT_THAT(DetailOf(ParseGrant("fs:raed=/")), HasSubstr("did you mean \"fs:read\"?"));
  EXPECT_THAT(DetailOf(ParseClass("disk")), HasSubstr("the classes are fs:read, fs:write"));
}

size_t Below(size_t limit) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, limit)); }

RC_GTEST_PROP(ScopeTest, AnyNameSurvivesItsText, ()) {
  const Texts pieces = {"\\", "x", "2", "a", "*",  "?",    "[",    "]",      "{",
                        "}",  " ", "@", ".", "\n", "\xc2", "\xff", "\u00a0", "\u00e9"};
  std::string name;
  for (size_t count = 1 + Below(8); count > 0; --count) name += pieces[Below(pieces.size())];
  RC_PRE(name != "." && name != "..");
  const PathScope path = {"/" + name + "/" + name};
  RC_ASSERT(Must(MakePathScope(path.path + "/")) == path);
  RC_ASSERT(Must(ParseScope(kFile, PathScopeText(path.path + "/"), Use::kAllow)) == Scope(path));
  for (const Scope& scope : std::vector<Scope>{path, NameScope{name}, AbstractScope{false, name}}) {
    RC_ASSERT(Must(ParseScope(kUnix, FormatScope(scope), Use::kExclude)) == scope);
  }
}

RC_GTEST_PROP(ScopeTest, AnyNetworkSurvivesItsText, (bool ipv6, bool all_ports)) {
  NetScope net{.ipv6 = ipv6, .prefix = static_cast<uint8_t>(Below(ipv6 ? 129 : 33))};
  // Leading zeros reach the shortened forms of IPv6, and stop short of the mapped range.
  for (size_t bit = Below(net.prefix + 1); bit < net.prefix; ++bit) {
    if (bit != 90 && Below(2) == 1) net.address[bit / 8] |= 0x80U >> bit % 8;
  }
  if (!all_ports) {
    net.first_port = static_cast<uint16_t>(1 + Below(65535));
    net.last_port = static_cast<uint16_t>(net.first_port + Below(65536 - net.first_port));
  }
  RC_ASSERT(Must(ParseScope(kNet, FormatScope(net), Use::kAllow)) == Scope(net));
}

}  // namespace
}  // namespace capfence
