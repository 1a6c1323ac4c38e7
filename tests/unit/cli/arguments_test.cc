#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <iomanip>
#include "cli/commands/root.h"
#include "cli/parser.h"
#include "launch/user.h"

namespace capfence::cli {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A line that has been parsed against the real commands.
class Parsed {
 public:
  explicit Parsed(const Words& words) : invocation_(ParseCommandLine(root_, words).value()) {}

  // The value of the option or operand `name`.
  template <typename T>
  T Get(std::string_view name) const {
    for (const Option& option : invocation_.command->options) {
      if (option.name == name) return *std::get<T*>(option.slot);
    }
    for (const Operand& operand : invocation_.command->operands) {
      if (operand.name == name) return *std::get<T*>(operand.slot);
    }
    throw std::invalid_argument(std::string(name));
  }

  Words CommandLine() const { return *invocation_.command->command_line; }

  std::string Help() const {
    EXPECT_EQ(invocation_.action, Invocation::Action::kPrintHelp);
    return HelpText(*invocation_.command, invocation_.path);
  }

 private:
  Command root_ = RootCommand();
  Invocation invocation_;
};

TEST(ArgumentsTest, NothingAfterTheDashesIsOurs) {
  const Words words = {"exec", "a", "--keep-fd", "7", "--", "jq", "--json", "--", "[x,y]", ""};
  const Parsed parsed(words);
  EXPECT_EQ(parsed.Get<std::string>("NAME"), "a");
  EXPECT_THAT(parsed.Get<std::vector<uint64_t>>("--keep-fd"), ElementsAre(7));
  EXPECT_THAT(parsed.CommandLine(), ElementsAre("jq", "--json", "--", "[x,y]", ""));
  EXPECT_FALSE(WantsJson(words));
  EXPECT_TRUE(IsLaunch(RootCommand(), words));
}

TEST(ArgumentsTest, TheDashesMayBeLeftOut) {
  EXPECT_THAT(Parsed({"run", "--connect", "[::1]", "df", "-h"}).CommandLine(),
              ElementsAre("df", "-h"));
  EXPECT_THAT(Parsed({"exec", "run", "--user", "u", "status", "++"}).CommandLine(),
              ElementsAre("status", "++"));
}

TEST(ArgumentsTest, BracketsAreNotAList) {
  EXPECT_THAT(Parsed({"cap", "mint", "list", "net:connect", "[::1]", "[a,b]"}).Get<Words>("SCOPE"),
              ElementsAre("[::1]", "[a,b]"));
  EXPECT_THAT(
      Parsed({"run", "--connect", "[::1]", "--connect=[::2]", "id"}).Get<Words>("--connect"),
      ElementsAre("[::1]", "[::2]"));
}

TEST(ArgumentsTest, NumbersAreDecimal) {
  EXPECT_EQ(Parsed({"policy", "show", "010"}).Get<std::optional<uint64_t>>("N"), 10);
}

TEST(ArgumentsTest, NoOperandIsDropped) {
  EXPECT_THAT(Parsed({"cap", "mint", "a", "fs:read", "++", "--", "--ttl"}).Get<Words>("SCOPE"),
              ElementsAre("++", "--ttl"));
}

TEST(ArgumentsTest, HelpWorksOnALineThatIsWrong) {
  EXPECT_THAT(Parsed({"cap", "delegate", "--jsno", "-h"}).Help(),
              HasSubstr("Usage: capfence cap delegate"));
}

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
      {{"audit", "--follow", "verify"}, "--follow is out of place"},
      {{"cap", "--to", "a", "delegate", "-"}, "unknown option \"--to\"; see `capfence cap --help`"},
      {{"run", "--"}, "CMD is missing"},
      {{"run", "--conect", "x", "--", "id"}, "unknown option \"--conect\""},
      {{"run", "git", "log", "--", "file"}, "before --"},
      {{"exec", "--", "id"}, "NAME is missing"},
      {{"exec", "a", "id", "--user", "nobody"}, "put -- before CMD"},
  };
  for (const auto& [words, cause] : cases) {
    const Result<Invocation> parsed = ParseCommandLine(RootCommand(), words);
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
  Words words;
  for (std::string word; line >> std::quoted(word, '\'');) words.push_back(word);
  return words;
}

void ExpectExamples(const Command& command, const Words& path) {
  SCOPED_TRACE(command.name);
  Words asking = path;
  asking.emplace_back("--help");
  const std::string help = Parsed(asking).Help();
  const Words example = ExampleIn(help, command.needs_root ? "sudo capfence" : "capfence");
  const Command root = RootCommand();
  const Result<Invocation> parsed = ParseCommandLine(root, example);
  ASSERT_TRUE(parsed) << parsed.error().detail;
  if (command.run) {
    EXPECT_EQ(parsed->path, "capfence " + Join(path, " "));
  }
  EXPECT_EQ(parsed->action, Invocation::Action::kRun);
  for (const Command& sub : command.subcommands) {
    Words below = path;
    below.emplace_back(sub.name);
    ExpectExamples(sub, below);
  }
}

TEST(ArgumentsTest, EveryHelpHasAnExampleThatParses) { ExpectExamples(RootCommand(), {}); }

TEST(UserTest, ANumberNeedsNoAccount) {
  const launch::User user = launch::ChooseUser("54321:54322").value().value();
  EXPECT_EQ(user.uid, 54321);
  EXPECT_EQ(user.gid, 54322);
  EXPECT_EQ(launch::ChooseUser("54321").value()->gid, 65534);
}

TEST(UserTest, NoSpellingFallsBackToRoot) {
  for (const char* typed : {"-1", "4294967295", "4294967296", "0x0", ":0", "1:", "1:4294967295"}) {
    EXPECT_FALSE(launch::ChooseUser(typed)) << typed;
  }
}

}  // namespace
}  // namespace capfence::cli
