// What a command is given at its launch, and what it keeps after it.
#include <gmock/gmock-more-matchers.h>
#include <sys/ioctl.h>

#include "tests/guest/agents/agent.h"
#include "tests/guest/harness/terminal.h"

namespace capfence::test {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::StartsWith;

class Environment : public GuestTest {
 protected:
  Finished Run(const Strings& options, const Strings& command = {"env"}) {
    return capfenced.Cli(RunOf(options, command),
                         {.environment = {"CLOUD_KEY=x", "OTHER=y", "LC_TIME=C", "TZ=UTC"}});
  }
};

TEST_F(Environment, HoldsOnlyWhatIsHarmlessOrAskedFor) {
  for (const std::string& line : Lines(Run({}).out)) {
    EXPECT_THAT(line,
                ::testing::MatchesRegex(
                    "(PATH|HOME|TERM|LANG|LC_TIME|TZ|USER|LOGNAME|SHELL|CAPFENCE_RUN_DIR)=.*"));
  }
  EXPECT_THAT(Lines(Run({}).out), ::testing::IsSupersetOf({"LC_TIME=C", "TZ=UTC"}));
  EXPECT_THAT(Run({}, {"cat", "/proc/self/environ"}).out, Not(HasSubstr("CLOUD_KEY")));

  const std::string home = MakeTemporaryDirectory();
  const std::string file = home + "/env";
  WriteFile(file, "A=from file\r\nB=from file\r\n");
  const Strings asked = Lines(
      Run({"--env", "CLOUD_KEY", "--env=B=a=b", "--env-file", file, "--scratch", "--env=HOME=/h"})
          .out);
  EXPECT_THAT(asked, ::testing::IsSupersetOf({"CLOUD_KEY=x", "A=from file", "B=a=b", "HOME=/h"}));
  EXPECT_THAT(asked, Not(Contains(StartsWith("OTHER="))));
  EXPECT_EQ(
      capfenced
          .Cli(RunOf({"--env-file=~/env"}, {"printenv", "A"}), {.environment = {"HOME=" + home}})
          .out,
      "from file\n");
  EXPECT_THAT(Lines(Run({"--keep-env"}).out), ::testing::IsSupersetOf({"CLOUD_KEY=x", "OTHER=y"}));

  const uint64_t last = capfenced.Create("idle").Number("id");
  EXPECT_THAT(Run({"--env", "UNSET"}).err, HasSubstr("UNSET is not set"));
  EXPECT_EQ(capfenced.Create("next").Number("id"), last + 1) << "it made a sandbox all the same";
}

TEST_F(Environment, IsClearedForASubAgentToo) {
  const Finished finished = Run({"--ro", ProgramFolder(), "--env=CLOUD_KEY"},
                                Script("capfence run -- printenv CLOUD_KEY || echo hidden; "
                                       "capfence run --env CLOUD_KEY -- printenv CLOUD_KEY"));
  EXPECT_EQ(finished.out, "hidden\nx\n") << finished.err;
}

using Launches = GuestTest;

TEST_F(Launches, AreRecordedOnlyOnceTheirCommandRuns) {
  capfenced.Create("agent");
  capfenced.AskToEnter("agent");
  EXPECT_EQ(capfenced.Cli({"exec", "agent", "--", "/usr/bin/absent"}).status, 127);
  EXPECT_THAT(capfenced.TakeRecords("launch"), IsEmpty());

  const Finished ran = capfenced.Cli({"exec", "agent", "--", "sh", "-c", "echo $$; exec true"});
  const std::vector<Json> records = capfenced.TakeRecords("launch");
  ASSERT_EQ(records.size(), 1);
  EXPECT_EQ(fmt::format("{}\n", records[0].Number("pid")), ran.out);
}

TEST_F(Launches, NothingThatOutlivesOneReadsItsTerminal) {
  const std::string folder = MakeTemporaryDirectory();
  capfenced.Create("agent", {{"read_write", List({folder})}});
  const Terminal terminal;
  // One reader is waiting when the launch ends, and the other starts after that.
  const std::string script = fmt::format(
      "cd {}; read -r line; echo \"got $line\"; exec 3<&0; "
      "(cat <&3 >waiting 2>&1; cat <&3 >later 2>&1; touch done) & until grep -qs '^0 ' "
      "/proc/$(pgrep -x cat)/syscall; do sleep .1; done",
      folder);
  terminal.Type("first\n");
  const Finished launch =
      Process(capfenced.CliInShell("\"$@\" <" + terminal.path(),
                                   {"exec", "agent", "--", "bash", "-c", script}))
          .Wait();
  EXPECT_EQ(launch.out, "got first\n") << launch.err;
  terminal.Type("password\n");
  Await("the readers to fail", [&] { return access((folder + "/done").c_str(), F_OK) == 0; });
  for (const char* name : {"/waiting", "/later"}) {
    EXPECT_THAT(Checked(ReadFile(folder + name)), HasSubstr("Operation not permitted")) << name;
  }
  int unread = 0;
  Checked(ioctl(terminal.slave(), FIONREAD, &unread), "look at the terminal");
  EXPECT_EQ(unread, std::string_view("password\n").size());
  EXPECT_EQ(capfenced.TakeRecords("denied").back().Text("object"), terminal.path());
}

TEST_F(Launches, APolicyUnderWhichNoneCouldStartTakesForce) {
  const std::string file = MakeTemporaryDirectory() + "/policy.toml";
  for (const char* text : {"", "[profiles.build]\ngrants = [\"fs:read=/srv\"]\n"}) {
    WriteFile(file, text);
    const uint64_t fence = capfenced.Fence();
    for (const char* verb : {"apply", "publish"}) {
      EXPECT_THAT(capfenced.Cli({"policy", verb, file}).err,
                  HasSubstr("force_required: no command could start"))
          << text;
    }
    EXPECT_EQ(capfenced.Fence(), fence);
    EXPECT_THAT(capfenced.Cli({"policy", "check", file}).out, HasSubstr("fs:exec"));
  }
  EXPECT_EQ(capfenced.Cli({"policy", "apply", file, "--force"}).status, 0);
  EXPECT_EQ(capfenced.Cli(RunOf({}, {"true"})).status, 126);
}

}  // namespace
}  // namespace capfence::test
