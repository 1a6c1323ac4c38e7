// What stays read-only in a tree that --rw grants.
#include "tests/guest/agents/agent.h"
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

class WritableTrees : public TreeTest {
 protected:
  static constexpr const char* kGit =
      "export GIT_AUTHOR_NAME=a GIT_COMMITTER_NAME=a EMAIL=a@example.com "
      "GIT_CONFIG_GLOBAL=/dev/null; set -e; ";

  void Prepare(const std::string& script) {
    OutputOf({"sh", "-c", fmt::format("{}cd {}; {}", kGit, root(), script)});
  }
  Puppet StartIn(const Strings& trees, const Strings& read_only = {}) {
    Strings writable;
    Strings readable;
    for (const std::string& tree : trees) writable.push_back(At(tree));
    for (const std::string& tree : read_only) readable.push_back(At(tree));
    return Start("agent", {{"read_write", List(writable)}, {"read_only", List(readable)}});
  }
};

TEST_F(WritableTrees, KeepWhatWouldRunOutsideReadOnly) {
  Plant({"project/src/", "project/tools/check", "project/shared.cfg", "project/old/.envrc"});
  Prepare(
      "cd project; git init -q; git init -q vendor/lib; "
      "git commit -q --allow-empty -m one; git worktree add -q tree; git init -q --bare origin; "
      "git init -q --separate-git-dir .git/sub sub; mkdir .git/modules; mv .git/sub .git/modules; "
      "echo 'gitdir: ../.git/modules/sub' >sub/.git; ln -s ../../tools/check .git/hooks/pre-push; "
      "git config include.path ../shared.cfg; git -C vendor/lib config core.hooksPath scripts; : "
      ">shared.cfg");
  Puppet agent = StartIn({"project"});
  EXPECT_EQ(agent.Try(file::Create, At("project/src/main.c")), kAllowed);
  EXPECT_EQ(agent.Try(file::Create, At("project/src/.mcp.json")), kAllowed);
  for (const std::string name :
       {".git/hooks/pre-commit", ".git/config", ".git/commondir", ".git/config.worktree",
        ".mcp.json", ".bashrc", ".envrc", "old/.envrc", "tree/.git",
        ".git/worktrees/tree/commondir", "sub/.git", ".git/modules/sub/config",
        ".git/modules/sub/hooks/post-merge", "vendor/lib/.git/config", "vendor/lib/.mcp.json",
        "vendor/lib/scripts", "origin/hooks/update", "tools/check", "shared.cfg"}) {
    EXPECT_EQ(agent.Try(file::Touch, At("project/" + name), O_WRONLY | O_CREAT),
              NoWrite("project/" + name));
  }
  // Nor can anything be put in their place.
  const std::string before = Snapshot();
  EXPECT_EQ(agent.Call(file::Rename, At("project/.git"), At("project/aside")), -EPERM);
  EXPECT_EQ(agent.Call(file::Rename, At("project/src"), At("project/.vscode")), -EPERM);
  EXPECT_EQ(agent.Call(file::Symlink, std::string("src"), At("project/.claude")), -EPERM);
  EXPECT_EQ(agent.Call(file::Link, At("project/.git/config"), At("project/src/config")), -EPERM);
  EXPECT_EQ(Snapshot(), before);
}

TEST_F(WritableTrees, GitStillWorksAndTheVeryPathLiftsIt) {
  Plant({"project/"});
  Prepare(
      "cd project; git init -q; echo 1 >.mcp.json; echo 1 >file; git add .; git commit -q -m one; "
      "git remote add origin nowhere; git update-ref refs/remotes/origin/theirs HEAD");
  const auto run = [&](const Strings& flags, const std::string& script) {
    return capfenced.Cli(
        RunOf(Concat({"--rw", At("project")}, flags),
              {"sh", "-c", fmt::format("{}cd {}; {}", kGit, At("project"), script)}));
  };
  const Finished worked =
      run({},
          "git checkout -q -b topic; echo 2 >file; git commit -qam two; git checkout -q -; "
          "git checkout -q theirs; git init -q new; git -C new config a.b c; git clone -q . copy; "
          "cat file copy/.mcp.json");
  EXPECT_EQ(worked.out, "1\n1\n") << worked.err;
  EXPECT_EQ(worked.status, 0);
  EXPECT_NE(run({}, "git config core.fsmonitor evil").status, 0);
  EXPECT_NE(run({"--rw", At("project/.git")}, "git config core.fsmonitor evil").status, 0);
  EXPECT_EQ(run({"--rw", At("project/.git/config"), "--rw", At("project/.git/hooks")},
                "git config a.b c; : >.git/hooks/x")
                .err,
            "");
}

TEST_F(WritableTrees, SoDoesWhatAUsersOwnGitConfigurationNames) {
  Plant({"home/project/"});
  OutputOf({"useradd", "--home-dir", At("home"), "owner"});
  Prepare(
      "cd home; git init -q project; git config -f .gitconfig include.path '~/local.cfg'; "
      "git config -f local.cfg core.hooksPath checks; chown -R owner .");
  Puppet agent = StartIn({"home"});
  OutputOf({"userdel", "owner"});
  EXPECT_EQ(agent.Try(file::Create, At("home/project/main.c")), kAllowed);
  for (const std::string name : {"home/.gitconfig", "home/local.cfg", "home/project/checks"}) {
    EXPECT_EQ(agent.Try(file::Touch, At(name), O_WRONLY | O_CREAT), NoWrite(name));
  }
}

TEST_F(WritableTrees, OneWhoseLinksLeadInCirclesGoesByNames) {
  Plant({"project/"});
  Prepare(
      "cd project; git init -q; mkdir .git/modules; "
      "for name in 1 2 3 4 5 6 7 8; do ln -s .. .git/modules/$name; done");
  Puppet agent = StartIn({"project"});
  EXPECT_EQ(agent.Try(file::Create, At("project/main.c")), kAllowed);
  EXPECT_EQ(agent.Try(file::Create, At("project/.git/new")), NoWrite("project/.git/new"));
  Prepare("rm -r project");  // It would slow each later case that may write everywhere.
}

TEST_F(WritableTrees, TheMoreSpecificFlagWins) {
  Plant({"project/docs/page", "project/docs/drafts/"});
  Agent agent = [&] {
    StartIn({"project", "project/docs/drafts"}, {"project/docs"});
    return Agent(capfenced, "agent");
  }();
  EXPECT_EQ(agent.Try(file::Fetch, At("project/docs/page")), kAllowed);
  EXPECT_EQ(agent.Try(file::Create, At("project/docs/new")), NoWrite("project/docs/new"));
  EXPECT_EQ(agent.Try(file::Truncate, At("project/docs/page")), NoWrite("project/docs/page"));
  EXPECT_EQ(agent.Try(file::Create, At("project/docs/drafts/new")), kAllowed);

  agent
      .TryCreate("child",
                 {{"read_write", List({At("project")})}, {"read_only", List({At("project/src")})}})
      .Ok();
  Puppet child(capfenced, "agent/child");
  EXPECT_EQ(child.Try(file::Create, At("project/new")), kAllowed);
  for (const char* path : {"project/src", "project/docs/new", "project/.mcp.json"}) {
    EXPECT_EQ(child.Try(file::Create, At(path)), NoWrite(path));
  }
}

TEST_F(WritableTrees, WhySaysThatAPathIsReadOnlyOnPurpose) {
  Plant({"project/"});
  Puppet agent = StartIn({"project"});
  ASSERT_EQ(agent.Try(file::Create, At("elsewhere")), NoWrite("elsewhere"));
  EXPECT_THAT(capfenced.Cli({"why", "agent"}).out,
              AllOf(HasSubstr("elsewhere"), Not(HasSubstr("purpose"))));
  ASSERT_EQ(agent.Try(file::Create, At("project/.mcp.json")), NoWrite("project/.mcp.json"));
  EXPECT_THAT(capfenced.Cli({"why", "agent"}).out, HasSubstr("purpose"));
}

TEST_F(WritableTrees, OneInNoFolderIsAnError) {
  Plant({"here/"});
  EXPECT_EQ(capfenced.Cli(RunOf({"--rw", At("here/new")}, {"mkdir", At("here/new")})).status, 0);
  EXPECT_THAT(capfenced.Cli(RunOf({"--rw", At("absent/new")}, {"true"})).err,
              HasSubstr("there is no folder"));
}

}  // namespace
}  // namespace capfence::test
