// The CLI where the hooks have a say in it: inside a sandbox, and about one that learns.
#include "tests/guest/agents/agent.h"

namespace capfence::test {
namespace {

namespace fs = std::filesystem;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;

using CliInside = GuestTest;

TEST_F(CliInside, FollowsSymlinksThatTheAgentDoesNotHold) {
  const std::string top = MakeTemporaryDirectory();
  fs::create_directories(top + "/held/secret");
  fs::create_directory_symlink("held", top + "/link");
  fs::create_directory_symlink("secret", top + "/held/alias");
  capfenced.Create("agent", {{"read_only", List({ProgramFolder(), top + "/held"})}});
  const std::string script = fmt::format(
      "cd {} && capfence sandbox create kid --no-base --grant fs:read=link --except "
      "link/alias >/dev/null && capfence sandbox show agent/kid && capfence status && "
      "capfence run --help",
      top);
  const Finished inside = capfenced.Cli(Concat({"exec", "agent", "--"}, Script(script)));
  ASSERT_EQ(inside.status, 0) << inside.err;
  EXPECT_THAT(inside.out, ContainsRegex("\nparent +agent\n"));
  EXPECT_THAT(inside.out, ContainsRegex("\nsandbox +agent\n"));
  EXPECT_THAT(inside.out, HasSubstr("Example:\n  capfence run"));

  const Json held = capfenced.Show("agent%2Fkid").Objects("capabilities").at(0);
  EXPECT_THAT(held.Texts("scopes"), ElementsAre(top + "/held"));
  EXPECT_THAT(held.Texts("except"),
              ::testing::IsSupersetOf({top + "/held/alias", top + "/held/secret"}));
}

using CliMarks = GuestTest;

TEST_F(CliMarks, ASandboxThatLearns) {
  capfenced.Create("pupil", {{"learn", true}});
  const std::vector<std::pair<Strings, std::string>> views = {
      {{"sandbox", "list"}, "pupil .* learn "},
      {{"sandbox", "show", "pupil"}, "mode +learn\n"},
      {{"cap", "list"}, "pupil .learning."},
      {{"cap", "tree"}, "pupil .learning."},
      {{"cap", "tree", "--dot"}, "^digraph .*pupil .learning."},
  };
  for (const auto& [arguments, mark] : views) {
    EXPECT_THAT(capfenced.Cli(arguments).out, ContainsRegex(mark));
  }
}

}  // namespace
}  // namespace capfence::test
