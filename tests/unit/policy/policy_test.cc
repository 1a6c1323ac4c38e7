#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "policy/diff.h"
#include "policy/parser.h"
#include "tests/unit/policy/helpers.h"

namespace capfence {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

constexpr Class kConnect = Class::kNetConnect;

constexpr std::string_view kExample = R"([classes."fs:read"]
allow = ["/"]
deny  = ["/etc/shadow", "**/.env"]   # a subtree, or one name at any depth; deny wins
[classes."fs:write"]
allow = ["/srv/agents", "/tmp", "/dev"]
[classes."fs:exec"]
allow = ["/usr", "/srv/agents"]
[classes."net:connect"]
allow = ["127.0.0.0/8", "10.1.0.0/16:443", "[::1]:8000-8999"]
[classes."net:raw"]                  # a class that takes no scope

[groups.canary.classes."net:connect"]  # replaces that class for one group of sandboxes
allow    = ["127.0.0.1"]
requires = ["net:raw"]               # usable only while the sandbox can use this class too

[syscalls]                           # changes the built-in allow-list, with allow and deny
deny = ["personality"]

[profiles.builder]                   # a named set of starting grants
grants = ["fs:read=/srv/agents", "fs:write=/srv/agents", "net:connect=10.1.0.0/16:443"]
)";

Policy Parse(std::string_view text) { return Must(ParsePolicy(text)); }

std::string Replace(std::string_view text, std::string_view from, std::string_view to) {
  std::string out(text);
  for (size_t at = out.find(from); at != out.npos; at = out.find(from, at + to.size())) {
    out.replace(at, from.size(), to);
  }
  return out;
}

// `pattern` many times, with N counting up.
std::string Repeat(std::string_view pattern, int times) {
  std::string out;
  for (int i = 0; i < times; ++i) out += Replace(pattern, "N", std::to_string(i));
  return out;
}

Texts Changes(std::string_view before, std::string_view after) {
  const PolicyDiff diff = Diff(Parse(before), Parse(after));
  Texts lines;
  for (const ClassChange& change : diff.classes) {
    lines.push_back(fmt::format("{} {}{}{}", change.group, NameOf(change.cls),
                                change.narrows ? " narrows" : "", change.widens ? " widens" : ""));
  }
  for (const auto& name : diff.syscalls_added) lines.push_back("+" + name);
  for (const auto& name : diff.syscalls_removed) lines.push_back("-" + name);
  for (const auto& name : diff.profiles_changed) lines.push_back("profile " + name);
  return lines;
}

TEST(PolicyTest, ReadsTheExample) {
  const Policy policy = Parse(kExample);
  const Ceiling& base = policy.CeilingFor(kDefaultGroup);
  const Ceiling& canary = policy.CeilingFor("canary");
  EXPECT_EQ(base[Class::kFsRead].scopes, SetOf(Class::kFsRead, {"/"}, {"/etc/shadow", "**/.env"}));
  EXPECT_TRUE(base[Class::kNetRaw].allowed);
  EXPECT_FALSE(base[Class::kNetBind].allowed);
  EXPECT_TRUE(canary[Class::kFsRead] == base[Class::kFsRead]);
  EXPECT_EQ(canary[kConnect].scopes, SetOf(kConnect, {"127.0.0.1"}));
  EXPECT_EQ(NamesOf(canary[kConnect].prerequisites), Texts{"net:raw"});
  EXPECT_EQ(NamesOf(Narrowed(base, canary)), Texts{"net:connect"});
  EXPECT_EQ(Dropped(BuiltInSyscalls(), policy.syscalls), Texts{"personality"});
  EXPECT_EQ(FormatGrant(policy.profiles.at("builder").at(2)), "net:connect=10.1.0.0/16:443");
}

TEST(PolicyTest, TheDefaultAllowsEverythingAndAnEmptyFileNothing) {
  for (const Class cls : kAllClasses) {
    EXPECT_EQ(Parse(DefaultPolicyText()).base[cls].scopes, Everything(cls));
    EXPECT_FALSE(Parse("").base[cls].allowed);
  }
}

TEST(PolicyTest, ARespellingIsNoChange) {
  for (const std::string& text :
       {"\xef\xbb\xbf" + Replace(kExample, "\n", "\r\n"), "version = 1\n" + std::string(kExample),
        Replace(kExample, "\"net:raw\"", "\" NET:Raw \""), Replace(kExample, "agents", "agents/"),
        Replace(kExample, "127.0.0.0/8", R"(127.128.0.0/9", "::ffff:127.0.0.0/105)"),
        Replace(kExample, "\n", " \t\n\r\n"), Replace(kExample, "/etc/shadow", "/etc//shadow/"),
        Replace(kExample, "fs:read", "FS:Read"), std::string(kExample) + "# Roë 韭 \u00a0\u201c",
        Replace(kExample, "grants = [", "grants = ['fs:write=/srv/agents/x', ")}) {
    EXPECT_EQ(Changes(kExample, text), Texts{}) << text;
  }
}

TEST(PolicyTest, AGroupReplacesAllButTheDenyOfAClassAndPrerequisitesFollow) {
  const Policy policy = Parse(R"(
    classes."fs:exec" = {allow = ["/"], requires = ["fs:read"]}
    classes."fs:read" = {allow = ["/"], deny = ["/etc"], requires = ["fs:write"]}
    classes."net:raw" = {}
    groups.default.classes."fs:read" = {allow = ["/"], requires = ["net:raw"]}
    groups.default.classes."net:raw".allow = []
    groups.default.classes."fs:write" = {allow = ["/a/b"], deny = ["/a"]})");
  const Ceiling& group = policy.CeilingFor(kDefaultGroup);
  EXPECT_EQ(NamesOf(policy.CeilingFor("other")[Class::kFsExec].prerequisites),
            (Texts{"fs:read", "fs:write"}));
  EXPECT_EQ(NamesOf(group[Class::kFsExec].prerequisites), (Texts{"fs:read", "net:raw"}));
  EXPECT_EQ(group[Class::kFsRead].scopes, SetOf(Class::kFsRead, {"/"}, {"/etc"}));
  EXPECT_FALSE(group[Class::kNetRaw].allowed);
  EXPECT_FALSE(group[Class::kFsWrite].allowed);
}

TEST(PolicyTest, ADenyHoldsInEveryGroupThatDoesNotOptOut) {
  const std::string text = R"(
    classes."net:connect" = {allow = ["10.0.0.0/8"], deny = ["10.1.0.1"]}
    groups.tight.classes."net:connect".allow = ["10.1.0.0/16"]
    groups.free.classes."net:connect" = {allow = ["10.1.0.0/16"], inherit_deny = false})";
  const auto reaches = [](const Policy& policy, std::string_view group) {
    return Covers(policy.CeilingFor(group)[kConnect].scopes, SetOf(kConnect, {"10.1.0.1"}));
  };
  EXPECT_FALSE(reaches(Parse(text), "tight"));
  EXPECT_TRUE(reaches(Parse(text), "free"));
  EXPECT_TRUE(reaches(Must(ParsePublishedPolicy(text, 2, DenyReach::kOwnTable, {})), "tight"));
  EXPECT_THAT(DetailOf(ParsePolicy(Replace(text, "false", "'no'"))), HasSubstr("true or false"));
  EXPECT_THAT(DetailOf(ParsePolicy("classes.'net:raw'.inherit_deny = false")),
              HasSubstr("only for a group"));
}

TEST(PolicyTest, ADenyThatNothingWouldExpandIsRefused) {
  for (const char* rule : {"/home/$USER/.ssh", "/${HOME}", "/root/~/.ssh", "**/$NAME"}) {
    EXPECT_THAT(DetailOf(ParsePolicy(
                    fmt::format("classes.'fs:read' = {{allow = ['/'], deny = ['{}']}}", rule))),
                HasSubstr("would hide nothing"));
  }
}

TEST(PolicyTest, ADenyKeepsBothTheWrittenAndTheResolvedPath) {
  ParseOptions options;
  options.resolve = [](const std::string& path) -> Result<std::string> {
    if (path == "/loop") return Fail(Code::kSystem, "too many links");
    return path.starts_with("/bin") ? "/usr" + path : path;
  };
  const auto text = "[classes.'fs:read']\nallow = ['/bin']\ndeny = ['/bin/su', '/etc', '**/bin']";
  EXPECT_EQ(Must(ParsePolicy(text, options)).base[Class::kFsRead].scopes,
            SetOf(Class::kFsRead, {"/usr/bin"}, {"/bin/su", "/usr/bin/su", "/etc", "**/bin"}));
  EXPECT_EQ(DetailOf(ParsePolicy(Replace(text, "/etc", "/loop"), options)),
            "policy:3: \"/loop\": too many links");
}

TEST(PolicyTest, DiffSaysWhatNarrowsAndForWhom) {
  const auto after = [](auto from, auto to) {
    return Changes(kExample, Replace(kExample, from, to));
  };
  EXPECT_EQ(after(":443\", \"[", ":444\", \"["), Texts{"* net:connect narrows widens"});
  EXPECT_EQ(after(", \"**/.env\"", ""), (Texts{"* fs:read widens", "* fs:write widens",
                                               "canary fs:read widens", "canary fs:write widens"}));
  EXPECT_EQ(after("requires", "#"), Texts{"canary net:connect widens"});
  EXPECT_EQ(after("canary", "new"),
            (Texts{"canary net:connect widens", "new net:connect narrows"}));
  EXPECT_EQ(after("personality", "ptrace"), (Texts{"+personality", "-ptrace"}));
  EXPECT_EQ(after("fs:write=", "fs:exec="), Texts{"profile builder"});
  EXPECT_EQ(after("builder", "new"), (Texts{"profile builder", "profile new"}));
}

TEST(PolicyTest, RequiringMoreNarrowsOnlyWhatWasAllowed) {
  const auto gated = "classes.'net:raw'.requires = ['fs:read']";
  EXPECT_EQ(Changes("[classes.'net:raw']", gated), Texts{"* net:raw narrows"});
  EXPECT_EQ(Changes("", gated), Texts{"* net:raw widens"});
}

struct BadPolicy {
  std::string text;
  uint64_t line;
  std::string cause;
};

void ExpectRefused(const std::vector<BadPolicy>& rows, Code code) {
  for (const auto& [text, line, cause] : rows) {
    SCOPED_TRACE(text.substr(0, 200));
    const auto policy = ParsePolicy(text, {.file_name = "p.toml"});
    EXPECT_THAT(DetailOf(policy), StartsWith(fmt::format("p.toml:{}: ", line)));
    EXPECT_THAT(DetailOf(policy), HasSubstr(cause));
    if (policy) continue;
    EXPECT_EQ(policy.error().code, code);
    EXPECT_EQ(std::get<std::string>(policy.error().facts.at(0).value), "p.toml");
    EXPECT_EQ(std::get<uint64_t>(policy.error().facts.at(1).value), line);
  }
}

TEST(PolicyTest, ABadPolicyGetsItsLineAndCause) {
  const std::string read = "[classes.'fs:read']\nallow = ['/']\n";
  const std::vector<BadPolicy> rows = {
      {"new_key = 1\nversion = 2", 2, "version 2 is not supported"},
      {"version = '1'", 1, "must be an integer, not a string"},
      {"\n[clases.'fs:read']", 2, R"(unknown key "clases"; did you mean "classes"?)"},
      {read + "denny = []", 3, R"(unknown key "denny"; did you mean "deny"?)"},
      {read + "version = 1", 3, "the keys here are allow, deny, requires"},
      {"[groups.a]\nsyscalls.deny = []", 2, R"(unknown key "syscalls")"},
      {"[syscalls]\nDeny = []", 2, R"(did you mean "deny"?)"},
      {"[profiles.a]\ngrnts = []", 2, R"(did you mean "grant"?)"},
      {"[[classes]]", 1, R"("classes" must be a table, not an array)"},
      {"[classes]\n'net:raw' = false", 2, "must be a table, not a boolean"},
      {read + "deny = '/etc'", 3, R"("deny" must be an array of strings, not a string)"},
      {read + "deny = ['/a',\n 7]", 4, "must hold only strings, not an integer"},
      {read + "deny = [\n'/a',\n'*.pem']", 5, R"(bad fs:read scope "*.pem": globs)"},
      {"[classes.'net:conect']", 1, R"(did you mean "net:connect"?)"},
      {read + "[classes.'FS:read ']", 3, R"(is the same class as "fs:read" on line 1)"},
      {"\n[classes.'fs:read']\ndeny = ['/a']", 2, R"(fs:read needs "allow")"},
      {read + "[groups.a.classes.'fs:read']\ndeny = ['/a']", 3, R"(fs:read needs "allow")"},
      {"[classes.'net:raw']\nallow = ['']", 2, "net:raw takes no scope"},
      {"[classes.'net:raw']\ndeny = ['10.0.0.1']", 2, "net:raw takes no scope"},
      {read + "requires = ['net:rwa']", 3, R"(did you mean "net:raw"?)"},
      {read + "requires = ['fs:read']", 3, "cycle: fs:read -> fs:read"},
      {read + "requires = ['net:raw']\n[groups.a.classes.'net:raw']\nrequires = ['fs:read']", 5,
       "cycle: net:raw -> fs:read -> net:raw"},
      {"[groups.'a b']", 1, "bad group name"},
      {"[groups.'*']", 1, "bad group name"},
      {"[profiles.'-a']", 1, "bad profile name"},
      {"[profiles.base]\ngrants = []", 1, "reserved"},
      {"[profiles.a]", 1, R"(needs "grants")"},
      {"[profiles.a]\ngrants = ['fs:read=src']", 2, "must be absolute"},
      {"[syscalls]\ndeny = ['ptarce']", 2, R"(did you mean "ptrace"?)"},
      {"[syscalls]\nallow = ['socketcall']", 2, "unknown x86-64 system call"},
      {"[syscalls]\ndeny = ['connect']", 2, "narrow net:connect or unix:connect instead"},
      {"[syscalls]\ndeny = ['exit_group']", 2, "only end by a signal"},
      {"[syscalls]\nallow = ['clone3']", 2, "cannot read its flags"},
      {"[syscalls]\nallow = ['setns']", 2, "every privilege"},
      {"[syscalls]\nallow = ['io_uring_enter']", 2, "bypass the filter"},
      {"[syscalls]\nallow = ['bpf']\ndeny = ['bpf']", 3, "in both allow and deny"},
      {"\n[classes.fs:read]", 2, "a class name needs quotes"},
      {read + R"(deny = ["/a\x2a"])", 3, "'single quotes'"},
      {Replace(read, "\n", "\r"), 1, "LF or CRLF"},
      {"```toml\n" + read + "```", 1, "remove the Markdown code fence"},
      {read + "deny\u00a0= []", 3, "no-break or invisible space"},
      {read + "\ufeff[syscalls]\u200b", 3, "no-break or invisible space"},
      {read + "deny = [\u201c/etc\u201d]", 3, "straight quotes"},
      {read + "deny = ['/etc ']", 3, "white space"},
      {"[classes.'net:connect']\nallow = ['10.1.2.3/8']", 2, "10.0.0.0/8"},
      {"[syscalls]\nfrom = 'seccomp.json'", 2, "the daemon does not open"},
      {"[syscalls]\nfrom = ['io_uring_setup']", 2, "bypass the filter"},
      {read + "allow = []", 3, "bad TOML"},
      {read + "# caf\xe9", 3, "not UTF-8"},
      {"\xff\xfe[", 1, "UTF-16"},
  };
  ExpectRefused(rows, Code::kBadPolicy);
}

TEST(PolicyTest, DeepNestingIsRefusedWhereverItHides) {
  const std::string key = Repeat("a.", 400'000) + "a";
  std::vector<BadPolicy> rows = {
      {"[" + key + "]", 1, "nested more than 16 deep"},
      {"a = " + Repeat("[", 400'000), 1, "nested more than 16 deep"},
      {"a = " + Repeat("{a.a = ", 100'000), 1, "nested more than 16 deep"},
  };
  for (const char* value : {R"("\"")", R"('\')", R"("""a"""")", R"('''a''''')", R"("""""")",
                            R"("""\"""")", "''", "'#'", "1 # \""}) {
    rows.push_back({fmt::format("b = {}\n{} = 1", value, key), 2, "nested more than 16 deep"});
  }
  ExpectRefused(rows, Code::kBadPolicy);
  const std::string dots = Repeat("/a.b[", 50);
  EXPECT_TRUE(ParsePolicy(fmt::format("# {0}\nclasses.'fs:read'.allow = ['{0}']", dots)));
}

TEST(PolicyTest, LimitsAreExact) {
  const std::string rules = "[classes.'fs:read']\nallow = [" + Repeat("'/N',", 4094) +
                            "]\ndeny = ['/0']\n[profiles.a]\ngrants = ['net:raw',\n";
  EXPECT_TRUE(ParsePolicy(rules + "]\n" + Repeat("[groups.gN]\n", 100)));
  EXPECT_TRUE(ParsePolicy(Repeat("[groups.gN]\n", 256)));
  EXPECT_TRUE(ParsePolicy(std::string(1 << 20, '#')));
  EXPECT_EQ(ParsePolicy(std::string((1 << 20) + 1, '#')).error().code, Code::kLimit);
  ExpectRefused({{rules + "'net:raw']", 6, "more than 4096 rules"},
                 {Repeat("[groups.gN]\n", 20'000), 257, "more than 256 groups"},
                 {rules + "]\n[groups]\n" + Repeat("gN = {}\n", 256), 163, "together inherit"},
                 {Repeat("aN.b = 1\n", 70'000), 65537, "more than 65536 tables"}},
                Code::kLimit);
}

TEST(PolicyTest, WhatBreaksTheParsersOwnAssertionsIsASyntaxError) {
  for (const char* text :
       {"[=", "[[.", "a = [}", "a = {,", "a = \u00bf", "\u00bf = 1", "a = 1 \u2c03"}) {
    const Result<Policy> policy = ParsePolicy(text);
    ASSERT_FALSE(policy) << text;
    EXPECT_EQ(policy.error().code, Code::kBadPolicy) << text;
  }
}

}  // namespace
}  // namespace capfence
