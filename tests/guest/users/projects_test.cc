// A project's capfence.toml, and the profiles that it and the command line name.
#include "tests/guest/users/fixture.h"

namespace capfence::test {
namespace {

class Projects : public UserTest {
 protected:
  Projects() {
    alice.Run(R"(mkdir -p project/src docs; echo text | tee docs/page >project/src/file
      printf 'rw = ["."]\nro = ["~/docs"]\n' >project/capfence.toml)");
  }
  std::string InProject(const std::string& script) const {
    return alice.Transcript("cd project\n" + script);
  }

  const std::string trust = "capfence trust --yes >/dev/null\n";
  const std::string use = "capfence run -- cat ~/docs/page";
};

TEST_F(Projects, ItGrantsNothingUntilThoseBytesAreTrustedAtThatPath) {
  const std::string untrusted = InProject(use);
  EXPECT_THAT(untrusted, HasSubstr("is not trusted"));
  EXPECT_THAT(untrusted, HasSubstr("Operation not permitted"));
  EXPECT_THAT(InProject("capfence trust </dev/null"), HasSubstr("no terminal to ask on"));
  EXPECT_EQ(InProject(trust + use + "; cd src; capfence run -- cat file"), "text\ntext\n");
  EXPECT_THAT(InProject("cp -r . ../clone; cd ../clone;" + use),
              HasSubstr("Operation not permitted"));
  EXPECT_THAT(
      Account(capfenced, "bob")
          .Transcript("mkdir p; cd p; echo 'ro = [\"/\"]' >capfence.toml; capfence run -- ls /var"),
      HasSubstr("Operation not permitted"));

  EXPECT_THAT(InProject("echo '# more' >>capfence.toml;" + use),
              HasSubstr("has changed since you trusted it"));
  EXPECT_EQ(InProject(trust + use), "text\n");
  EXPECT_THAT(InProject("cd src; touch capfence.toml; capfence trust --revoke;" + use),
              HasSubstr("Operation not permitted"));
}

TEST_F(Projects, ASandboxCanNeitherWriteNorTrustIt) {
  EXPECT_EQ(
      InProject(trust + R"(capfence run --rw ~ -- bash -c 'exec 2>/dev/null; touch new && echo wrote
    echo >>capfence.toml || echo 1; rm capfence.toml || echo 2; mv new capfence.toml || echo 3
    capfence trust --yes || echo 4; touch ~/.local/share/capfence/trusted/x || echo 5
    mv ~/.local/share ~/.local/moved || echo 6')"),
      "wrote\n1\n2\n3\n4\n5\n6\n");
}

TEST_F(Projects, ALinkInTheRepositoryLeadsToNoGrant) {
  EXPECT_THAT(
      InProject("ln -s ~/docs cache; echo 'rw = [\"cache\"]' >capfence.toml; capfence trust --yes"),
      HasSubstr("goes through a symlink"));
  EXPECT_THAT(
      InProject("rm cache; mkdir cache;" + trust + "rmdir cache; ln -s ~/docs cache;" + use),
      HasSubstr("goes through a symlink"));
}

TEST_F(Projects, LearnWritesThroughNoLinkAndNothingForATypo) {
  EXPECT_THAT(
      InProject(
          "ln -sf ~/.bash_aliases capfence.toml; capfence learn --output capfence.toml -- true"),
      HasSubstr("symbolic links"));
  EXPECT_FALSE(std::filesystem::exists(alice.home() + "/.bash_aliases"));
  EXPECT_EQ(
      InProject(
          "rm capfence.toml; capfence learn --output capfence.toml -- mkae 2>&-; echo $?; ls"),
      "127\nsrc\n");
}

TEST_F(Projects, ItsProfileGivesAllOfItFromAnyFolderUnlessThatIsTypedReadOnly) {
  EXPECT_THAT(InProject(trust + "capfence run --ro . -- touch new"), HasSubstr("not permitted"));
  EXPECT_THAT(InProject("echo 'profile = \"nod\"' >capfence.toml;" + trust),
              HasSubstr("no profile"));
  EXPECT_EQ(InProject("sed -i s/nod/node/ capfence.toml;" + trust +
                      "cd src; capfence run -- touch ../new"),
            "");
}

TEST_F(Projects, WhatIsTypedNarrowsAProfile) {
  EXPECT_EQ(
      InProject(R"sh(run() { capfence run --no-project --profile codex "$@" 2>&1; }; git init -q
    run -- bash -c 'echo login >~/kept'; run -- bash -c 'cat ~/kept'; run --scratch -- bash -c 'test ! -e ~/kept || echo kept'
    run --ro ~ -- touch new; run --ro . -- touch one; cd src; run --ro .. -- touch two)sh"),
      "login\ntouch: cannot touch 'one': Operation not permitted\n"
      "touch: cannot touch 'two': Operation not permitted\n");
}

TEST_F(Projects, AnAgentsKeyComesFromItsVariableOrElseFromTheOneSecretThatSetsIt) {
  const std::string show = "capfence run --no-project --profile codex -- printenv CODEX_API_KEY";
  const auto add = [](const std::string& name) {
    return "echo sk-test-MadeUpStored0123456789abc | capfence secret add " + name +
           " --host api.openai.com --env CODEX_API_KEY >/dev/null;";
  };
  EXPECT_EQ(InProject(show), "");
  for (const std::string& start :
       {std::string("CODEX_API_KEY=sk-test-MadeUpTyped0123456789abcd "), add("one")})
    EXPECT_THAT(InProject(start + show), ::testing::MatchesRegex("sk-test-capfence[0-9a-f]+\n"));
  EXPECT_THAT(InProject(add("two") + show), HasSubstr("choose one with --secret"));
  EXPECT_EQ(InProject("for name in one two; do capfence secret remove $name >/dev/null; done"), "");
}

TEST_F(Projects, TrustShowsTheFileAsTextAndWhatItGivesAway) {
  const std::string shown = InProject(
      R"(printf '# \xe2\x80\xae\nro = ["~/.ssh", "\\u001b[2J"]\nkeep_env = true\n' >capfence.toml; capfence trust --yes)");
  EXPECT_THAT(shown, HasSubstr("MAY HOLD KEYS"));
  EXPECT_THAT(shown, HasSubstr("all your variables"));
  EXPECT_THAT(shown, Not(HasSubstr("\x1b")));
  EXPECT_THAT(shown, Not(HasSubstr("\xe2\x80\xae")));
}

TEST_F(Projects, AnAgentsProfileGivesAProjectButNeverTheWholeHome) {
  EXPECT_EQ(InProject("capfence run --profile claude-code --no-project -- cat src/file"), "text\n");
  EXPECT_THAT(alice.Transcript("capfence run --profile claude-code -- true"),
              HasSubstr("is no project"));
  EXPECT_THAT(InProject("capfence run --profile claude -- true"), HasSubstr("no profile"));
}

TEST_F(Projects, APolicysProfileHoldsAllThatTheCommandLineCan) {
  ApplyDefaultWith(
      "[profiles.team]\nro = ['~/docs']\nscratch = true\nenv = ['TEAM=blue']\nprofile = "
      "['python']");
  EXPECT_EQ(InProject("capfence run --no-project --profile team -- bash -c 'cat ~/docs/page "
                      "src/file; echo $TEAM'"),
            "text\ntext\nblue\n");
}

}  // namespace
}  // namespace capfence::test
