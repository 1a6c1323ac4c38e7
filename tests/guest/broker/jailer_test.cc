// `exec --enforce-at`, with bubblewrap for the jailer.
#include "tests/guest/broker/client.h"

namespace capfence::test {
namespace {

using ::testing::Contains;

class Jailer : public BrokerTest {
 protected:
  void SetUp() override {
    BrokerTest::SetUp();
    capfenced.Create("jail");
    for (const char* name : {"/granted", "/secret"}) WriteFile(folder + name, "text\n");
  }

  // The jail has the host's /usr, and `folder` as /data.
  Strings Jailed(const Strings& options, const Strings& command) const {
    const Strings jailer = {"exec",      "jail",          "--enforce-at",  "bash",      "--",
                            "bwrap",     "--unshare-pid", "--unshare-net", "--ro-bind", "/usr",
                            "/usr",      "--symlink",     "usr/lib",       "/lib",      "--symlink",
                            "usr/lib64", "/lib64",        "--bind",        folder,      "/data",
                            "--dev",     "/dev",          "--proc",        "/proc"};
    return Concat(Concat(jailer, options), command);
  }
  Strings Jailed(const std::string& script) const {
    return Jailed({"--cap-drop", "ALL"}, {"/usr/bin/bash", "-c", script});
  }

  const std::string folder = MakeTemporaryDirectory();
};

TEST_F(Jailer, TheTreeIsTaggedAtOnceAndEnforcedFromTheProgramOn) {
  capfenced.Mint("jail", "fs:read", {"/data/granted"});
  Process jail = capfenced.StartCli(Jailed(R"(
    cat /data/granted /data/secret; kill -0 1; cat /proc/1/stat; unshare --user true; unshare --mount true
    LIBMOUNT_FORCE_MOUNT2=always mount -t tmpfs none /data; echo done; read -r)"));
  jail.AwaitOutput("done");
  const Json shown = capfenced.Show("jail");
  EXPECT_EQ(shown.Number("unenforced_tasks"), 2);  // The jailer, and its pid 1.
  const Finished finished = jail.Wait();
  EXPECT_EQ(finished.out, "text\ndone\n");
  EXPECT_EQ(Lines(finished.err).size(), 7) << finished.err;  // mount adds a hint.
  const Strings denials = Denials();
  for (const char* denial : {"EPERM no_capability /data/secret -", "EPERM isolation /proc/1/stat -",
                             "EPERM isolation user namespace -", "EPERM isolation mount -"}) {
    EXPECT_THAT(denials, Contains(denial));
  }
  EXPECT_THAT(denials, Contains(HasSubstr("isolation signal")));
}

TEST_F(Jailer, AnyProgramInTheJailIsEnforcedAndOneWithRootsPrivilegesDoesNotStart) {
  std::filesystem::copy("/usr/bin/bash", folder + "/bash");
  EXPECT_NE(capfenced.Cli(Jailed({"--cap-drop", "ALL"}, {"/data/bash", "-c", "true"})).status, 0);
  EXPECT_THAT(Denials(), ::testing::ElementsAre("EPERM no_capability /data/bash -"));
  EXPECT_EQ(capfenced.Cli(Jailed({"--cap-drop", "ALL"}, {"/usr/bin/cat", "/data/secret"})).out, "");
  EXPECT_THAT(Denials(), ::testing::ElementsAre("EPERM no_capability /data/secret -"));
  EXPECT_EQ(capfenced.Cli(Jailed({}, {"/usr/bin/bash", "-c", "echo ran"})).out, "");
  EXPECT_THAT(Denials(), ::testing::ElementsAre("EPERM isolation /usr/bin/bash -"));
}

TEST_F(Jailer, IsOnlyForTheOperatorAndIsRecorded) {
  Agent agent(capfenced, "jail");
  agent.TryCreate("child").Ok();
  EXPECT_EQ(
      agent.Ask("POST", "/v1/sandboxes/child/launch", {{"enforce_at", "/usr/bin/true"}}).Code(),
      "forbidden");
  EXPECT_EQ(capfenced.Cli({"exec", "jail", "--enforce-at", "absent", "--", "true"}).status, 125);
  EXPECT_EQ(capfenced.Cli(Jailed("true")).status, 0);
  EXPECT_EQ(capfenced.TakeRecords("launch").back().Text("enforce_at"), "/usr/bin/bash");
}

TEST_F(Jailer, APathIsNotDelegatedWhereItMeansOtherFiles) {
  capfenced.Create("host");
  const Held outside = capfenced.Mint("host", "fs:read", {"/"});
  const Held inside = capfenced.Mint("jail", "fs:read", {"/"});
  const auto code = [&](const Held& held, const char* to, const char* path) {
    return capfenced.TryDelegate(held.token, to, {{"scopes", List({path})}}).Code();
  };
  Process jail = capfenced.StartCli(Jailed("echo up; read -r"));
  jail.AwaitOutput("up");
  for (const auto& [held, to] : {std::pair(outside, "jail"), {inside, "host"}}) {
    EXPECT_EQ(code(held, to, "/usr/share"), "ok");
    EXPECT_EQ(code(held, to, "/data"), "path_differs");
    EXPECT_EQ(code(held, to, "/"), "path_differs");
  }
  jail.Wait();
  Await("the jail to empty", [&] { return capfenced.Tasks().empty(); });
  EXPECT_EQ(code(inside, "host", "/usr/share"), "path_differs");
}

TEST_F(Jailer, AJailedParentsPathsDoNotBecomeTheHostsInItsChild) {
  capfenced.Mint("jail", "fs:read", {"/"});
  Agent agent(capfenced, "jail");
  agent.TryCreate("child", {{"grants", List({"fs:read=/"})}}).Ok();
  EXPECT_EQ(capfenced.Cli({"exec", "jail/child", "--", "true"}).status, 0);
  Process jail = capfenced.StartCli(Jailed("echo up; read -r"));
  jail.AwaitOutput("up");
  EXPECT_THAT(capfenced.Cli({"exec", "jail/child", "--", "true"}).err, HasSubstr("path_differs"));
}

}  // namespace
}  // namespace capfence::test
