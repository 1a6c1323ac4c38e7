#include "cli/parser.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/grammar.h"
#include "launch/user.h"
#include "tests/unit/cli/inside.h"

namespace capfence::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Words = std::vector<std::string>;

Arguments Parse(const Words& words) { return ParseArguments(words).value(); }

TEST(ArgumentsTest, NothingAfterTheDashesIsOurs) {
  const Words words = {"exec", "a", "--keep-fd", "7", "--", "jq", "--json", "--", "[x,y]", ""};
  const Arguments arguments = Parse(words);
  EXPECT_EQ(arguments.sandbox, "a");
  EXPECT_THAT(arguments.launch.keep_fds, ElementsAre(7));
  EXPECT_THAT(arguments.launch.command, ElementsAre("jq", "--json", "--", "[x,y]", ""));
  EXPECT_FALSE(WantsJson(words));
  EXPECT_TRUE(IsLaunch(words));
}

TEST(ArgumentsTest, TheDashesMayBeLeftOut) {
  EXPECT_THAT(Parse({"run", "--connect", "[::1]", "df", "-h"}).launch.command,
              ElementsAre("df", "-h"));
  EXPECT_THAT(Parse({"exec", "run", "--user", "u", "status", "++"}).launch.command,
              ElementsAre("status", "++"));
}

TEST(ArgumentsTest, BracketsAreNotAList) {
  EXPECT_THAT(Parse({"cap", "mint", "list", "net:connect", "[::1]", "[a,b]"}).scopes,
              ElementsAre("[::1]", "[a,b]"));
  EXPECT_THAT(Parse({"run", "--connect", "[::1]", "--connect=[::2]", "id"}).grants.connect,
              ElementsAre("[::1]", "[::2]"));
}

TEST(ArgumentsTest, NumbersAreDecimal) { EXPECT_EQ(Parse({"policy", "show", "010"}).epoch, 10); }

TEST(ArgumentsTest, BadUsageNamesItsCause) {
  const std::vector<std::pair<Words, std::string>> cases = {
      {{}, "a command is missing"},
      {{"cap", "mnit"}, "unknown command \"mnit\""},
      {{"status", "--jsno"}, "unknown option \"--jsno\""},
      {{"status", "audit"}, "unexpected argument \"audit\""},
      {{"cap", "mint", "a"}, "CLASS is missing"},
      {{"cap", "delegate", "-"}, "--to [HOST:]NAME is missing"},
      {{"audit", "--after"}, "--after needs a value"},
      {{"audit", "--after", "-1"}, "decimal number"},
      {{"audit", "--after", "0x10"}, "decimal number"},
      {{"audit", "--after", "18446744073709551616"}, "decimal number"},
      {{"audit", "--group", ""}, "--group is empty"},
      {{"audit", "--group=", "--follow"}, "--group is empty"},
      {{"audit", "--group", "a", "--group", "b"}, "more than once"},
      {{"policy", "apply", "f", "--force=no"}, "takes no value"},
      {{"run", "--"}, "CMD is missing"},
      {{"run", "--conect", "x", "--", "id"}, "unknown option \"--conect\""},
      {{"run", "git", "log", "--", "file"}, "before --"},
      {{"exec", "--", "id"}, "NAME is missing"},
      {{"exec", "a", "id", "--user", "nobody"}, "put -- before CMD"},
  };
  for (const auto& [words, cause] : cases) {
    const Result<Arguments> parsed = ParseArguments(words);
    ASSERT_FALSE(parsed) << cause;
    EXPECT_EQ(parsed.error().code, Code::kBadRequest);
    EXPECT_THAT(parsed.error().detail, HasSubstr(cause));
  }
}

// The words of the example in `help`, as far as a shell would give them to capfence.
Words ExampleIn(const std::string& help, const std::string& program) {
  const std::string heading = "Example:\n  " + program;
  const size_t start = help.find(heading);
  if (start == std::string::npos) throw std::runtime_error("no example in " + help);
  const std::string rest = help.substr(start + heading.size());
  std::istringstream line(rest.substr(0, rest.find_first_of("<>|\n")));
  return {std::istream_iterator<std::string>(line), {}};
}

void ExpectExamples(const Syntax& syntax, const Words& path, bool inside) {
  SCOPED_TRACE(syntax.name);
  Words asking = path;
  asking.emplace_back("--help");
  const std::string help = Parse(asking).help;
  EXPECT_EQ(help.find("sudo") == std::string::npos, inside);
  const Words example = ExampleIn(help, inside ? "capfence" : "sudo capfence");
  const Result<Arguments> parsed = ParseArguments(example);
  ASSERT_TRUE(parsed) << parsed.error().detail;
  EXPECT_EQ(parsed->command, syntax.command.value_or(parsed->command));
  EXPECT_NE(parsed->command, Command::kHelp);
  for (const Syntax& sub : syntax.subcommands) {
    Words below = path;
    below.push_back(sub.name);
    ExpectExamples(sub, below, inside);
  }
}

TEST(ArgumentsTest, EveryHelpHasAnExampleThatParses) {
  Arguments unused;
  ExpectExamples(Grammar(unused), {}, false);
}

TEST(ArgumentsTest, NoHelpSaysSudoInsideASandbox) {
  const PretendInside inside;
  Arguments unused;
  ExpectExamples(Grammar(unused), {}, true);
}

TEST(UserTest, ANumberNeedsNoAccount) {
  const User user = ChooseUser("54321:54322").value().value();
  EXPECT_EQ(user.uid, 54321);
  EXPECT_EQ(user.gid, 54322);
  EXPECT_EQ(ChooseUser("54321").value()->gid, 65534);
}

TEST(UserTest, NoSpellingFallsBackToRoot) {
  for (const char* typed : {"-1", "4294967295", "4294967296", "0x0", ":0", "1:", "1:4294967295"}) {
    EXPECT_FALSE(ChooseUser(typed)) << typed;
  }
}

}  // namespace
}  // namespace capfence::cli
