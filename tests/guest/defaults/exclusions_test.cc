// An exclusion either holds or is refused.
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

using Exclusions = TreeTest;

TEST_F(Exclusions, OneThatWouldHideNothingIsRefused) {
  Plant({"home/.vault", "home/k.pem", "home/[id]/key", "home/$odd", "other/"});
  const auto run = [&](const std::string& except, const std::string& file = "home/.vault") {
    return capfenced.Cli(RunOf({"--ro", At("home"), "--except=" + except}, {"cat", At(file)}),
                         {.environment = {"HOME=" + At("home")}});
  };
  EXPECT_THAT(run("~/.vault").err, HasSubstr("Operation not permitted"));
  EXPECT_THAT(run(At("home/[id]/key"), "home/[id]/key").err, HasSubstr("Operation not permitted"));
  EXPECT_THAT(run(At("home/$odd"), "home/$odd").err, HasSubstr("Operation not permitted"));
  for (const auto& [except, cause] :
       std::map<std::string, std::string>{{"$HOME/.vault", "nothing expands"},
                                          {"~nobody-at-all/x", "no home folder"},
                                          {At("other"), "fits no grant"},
                                          {At("home/k.{pem,key}"), "globs are not supported"},
                                          {At("home/*.pem"), "globs are not supported"},
                                          {"**/*.{pem,key}", "globs are not supported"},
                                          {"10.0.0.1", "fits no grant"}}) {
    const Finished refused = run(except);
    EXPECT_EQ(refused.status, 125) << except;
    EXPECT_THAT(refused.err, HasSubstr(cause)) << except;
  }
  capfenced.Create("agent");
  EXPECT_EQ(
      capfenced.TryMint("agent", "fs:read", {At("home")}, {{"except", List({At("other")})}}).Code(),
      "bad_scope");
}

TEST_F(Exclusions, APatternHidesEachNameThatFits) {
  const std::string lengthy = std::string(40, 'x') + ".pem";
  Plant({"a.pem", ".pem", lengthy, "deep/.env.local", "deep/.env", "keys.pem/inside",
         "id_a_rather_long_name.private-key-backup", "a.pem2", "pem", "deep/x.env", "id_.private"});
  Puppet agent = StartBare();
  Grant("fs:read", {""}, {"**/*.pem", "**/.env*", "**/id_*.private-key-backup"});
  Grant("fs:write", {""});
  for (const std::string& name :
       Strings{"a.pem", ".pem", lengthy, "deep/.env.local", "deep/.env", "keys.pem/inside",
               "id_a_rather_long_name.private-key-backup"}) {
    EXPECT_EQ(agent.Try(file::Fetch, At(name)), NoRead(name));
    EXPECT_FALSE(capfenced
                     .Post("/v1/sandboxes/agent/check",
                           {{"class", "fs:read"}, {"object", At(name)}})["allowed"]
                     .as_bool());
  }
  for (const char* name : {"a.pem2", "pem", "deep/x.env", "id_.private"})
    EXPECT_EQ(agent.Try(file::Fetch, At(name)), kAllowed) << name;
  EXPECT_EQ(agent.Call(file::Rename, At("a.pem"), At("a.txt")), -EPERM);
}

TEST_F(Exclusions, ANameHidesALinkOfThatName) {
  Plant({"conf/vars"});
  for (const char* link : {".env", "settings"})
    Checked(file::Symlink("conf/vars", At(link)), "make a link");
  Puppet agent = StartBare();
  Grant("fs:read", {""}, {"**/.env"});
  EXPECT_EQ(agent.Try(file::Fetch, At("settings")), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, At(".env")), NoRead(".env"));
}

TEST_F(Exclusions, AGrantThatEndsInAStarCoversItsSiblings) {
  Plant({"home/.tool.json", "home/.tool.js", "home/deep/.tool.json.x"});
  EXPECT_EQ(capfenced.Cli({"sandbox", "create", "agent", "--rw", At("home/.tool.json*")}).err, "");
  Puppet agent(capfenced, "agent");
  EXPECT_EQ(agent.Try(file::MakeDirectory, At("home/.tool.json.lock")), kAllowed);
  EXPECT_EQ(agent.Try(file::Create, At("home/.tool.json.lock/pid")), kAllowed);
  EXPECT_EQ(agent.Try(file::Create, At("home/.tool.json.tmp.0123456789abcdef")), kAllowed);
  EXPECT_EQ(
      agent.Try(file::Rename, At("home/.tool.json.tmp.0123456789abcdef"), At("home/.tool.json")),
      kAllowed);
  for (const char* name : {"home/.tool.js", "home/deep/.tool.json.x"})
    EXPECT_EQ(agent.Try(file::Fetch, At(name)), NoRead(name));
  EXPECT_EQ(agent.Try(file::Create, At("home/.tool.jsoN")), NoWrite("home/.tool.jsoN"));
}

TEST_F(Exclusions, ADenyOfReadingStopsEveryChangeToo) {
  Plant({".env", "other"});
  Puppet agent = StartBare();
  Grant("fs:read", {""});
  const Held writing = Grant("fs:write", {""});
  Deny({"**/.env"}, {});
  const Verdict denied = Denied("out_of_policy", writing, At(".env"));
  const std::string before = Snapshot();
  EXPECT_EQ(agent.Try(file::Touch, At(".env"), O_WRONLY | O_TRUNC), denied);
  EXPECT_EQ(agent.Try(file::Truncate, At(".env")), denied);
  EXPECT_EQ(agent.Try(file::Remove, At(".env")), denied);
  EXPECT_EQ(agent.Try(file::Rename, At("other"), At(".env")), denied);
  EXPECT_EQ(Snapshot(), before);
  EXPECT_EQ(agent.Try(file::Truncate, At("other")), kAllowed);
}

TEST_F(Exclusions, ATopLevelDenyHoldsInEveryGroupThatDoesNotOptOut) {
  const Address closed("127.0.0.7", 9);
  capfenced.Apply(ConnectOnlyTo("0.0.0.0/0", R"(deny = ["127.0.0.7"]
[groups.tight.classes."net:connect"]
allow = ["127.0.0.0/8"]
[groups.free.classes."net:connect"]
allow = ["127.0.0.0/8"]
inherit_deny = false)"));
  Puppet tight = Start("tight", {{"group", "tight"}});
  const Held held = capfenced.Mint("tight", "net:connect", {"127.0.0.0/8"});
  EXPECT_EQ(tight.Try(Probe, Address("127.0.0.8", 9)), kAllowed);
  EXPECT_EQ(tight.Try(Probe, closed), Denied("out_of_policy", held, closed.Text()));
  EXPECT_EQ(Start("free", {{"group", "free"}, {"grants", List({"net:connect=127.0.0.0/8"})}})
                .Try(Probe, closed),
            kAllowed);
}

}  // namespace
}  // namespace capfence::test
