// `why`, the summary after a `run`, and `learn`.
#include <fcntl.h>

#include "tests/guest/agents/agent.h"
#include "tests/guest/harness/terminal.h"

namespace capfence::test {
namespace {

namespace fs = std::filesystem;

long OpenToRead(const std::string& path) { return open(path.c_str(), O_RDONLY); }

class Why : public GuestTest {
 protected:
  Json Latest(const std::string& sandbox) const {
    return capfenced.Get("/v1/denials?sandbox=" + sandbox).Objects("denials").at(0);
  }

  // The call is denied, the advice is followed to the letter, and then the call succeeds.
  template <typename Function, typename Argument>
  void ExpectMended(Puppet& task, std::string_view reason, Function function,
                    const Argument& argument) {
    EXPECT_LT(task.Call(function, argument), 0);
    const Json denial = Latest("agent");
    EXPECT_EQ(denial.Text("reason"), reason);
    EXPECT_EQ(denial["retry"], false) << denial;
    EXPECT_EQ(denial["run_by"], "operator");
    OutputOf(Concat({"env", "CAPFENCE_RUN_DIR=" + capfenced.directory() + "/run"},
                    Script("sudo() { \"$@\"; }\n" + denial.Text("command"))));
    EXPECT_EQ(Latest("agent")["retry"], true) << denial;
    EXPECT_GE(task.Call(function, argument), 0) << denial;
  }

  std::string work = MakeTemporaryDirectory();
};

TEST_F(Why, ItsCommandMendsEachKindOfDenial) {
  Puppet task = Start("agent");
  ExpectMended(task, "no_capability", Probe, Address("::1", 9));
  capfenced.Revoke(capfenced.Mint("agent", "net:connect", {"127.0.0.2"}));
  ExpectMended(task, "revoked", Probe, Address("127.0.0.2", 9));
  capfenced.MintExpired("agent", "net:connect", {"127.0.0.3"});
  ExpectMended(task, "expired", Probe, Address("127.0.0.3", 9));
  capfenced.Act("suspend", "agent");
  ExpectMended(task, "suspended", Probe, Address("127.0.0.3", 9));
  capfenced.ForcePublish(ConnectOnlyTo("127.0.0.0/8"));
  capfenced.Create("first");
  ExpectMended(task, "stale_epoch", Probe, Address("127.0.0.3", 9));
  capfenced.Apply(ConnectOnlyTo("127.0.0.0/8", kRequiresRaw));
  ExpectMended(task, "prerequisite_missing", Probe, Address("127.0.0.3", 9));
}

TEST_F(Why, ANameStaysTextInTheCommandAndOnTheScreen) {
  const std::string path = work + "/a'b\n\x1b[2J\xff\\x41 $(touch ran);`x`";
  WriteFile(path, "");
  Puppet task = Start("agent");
  ExpectMended(task, "no_capability", OpenToRead, path);
  EXPECT_FALSE(fs::exists("ran"));
  const std::string shown = capfenced.Cli({"why", "agent"}).out;
  EXPECT_EQ(Lines(shown).size(), 3) << shown;
  EXPECT_EQ(shown.find_first_of("\x1b\xff"), std::string::npos);
}

TEST_F(Why, SaysSoWhenNoGrantWouldHelp) {
  capfenced.Apply(ConnectOnlyTo("127.0.0.2"));
  Puppet task = Start("agent");
  const auto expect_hopeless = [&](std::string_view words) {
    const Json denial = Latest("agent");
    EXPECT_THAT(denial.Text("explanation"), HasSubstr(words));
    EXPECT_EQ(denial["command"], nullptr);
    EXPECT_EQ(denial["retry"], false);
  };
  for (int i = 0; i < 3; ++i) task.Call(Probe, Address("127.0.0.3", 9));
  expect_hopeless("change the policy");
  EXPECT_EQ(Latest("agent").Number("count"), 3);
  task.Call(kill, getpid(), SIGCONT);
  expect_hopeless("reaches outside the sandbox");

  fs::create_directories(work + "/folder/hidden");
  capfenced.Mint("agent", "fs:write", {work},
                 {{"except", List({work + "/folder/hidden"})}, {"delegable", true}});
  task.Call(
      [](const std::string& top) {
        return rename((top + "/folder").c_str(), (top + "/moved").c_str());
      },
      work);
  expect_hopeless("would have moved");
}

TEST_F(Why, AParentIsToldWhatToDelegateAndItsChildIsNotToldWhatItHolds) {
  capfenced.Create("parent");
  const Held held = capfenced.Mint("parent", "net:connect", {"127.0.0.0/24"});
  Agent parent(capfenced, "parent");
  parent.TryCreate("child").Ok();
  Agent child(capfenced, "parent/child");
  child.Call(Probe, Address("127.0.0.2", 9));
  parent.Call(Probe, Address("127.0.1.2", 9));
  const Json denial = parent.Ask("GET", "/v1/denials?sandbox=child").Objects("denials").at(0);
  EXPECT_EQ(denial.Text("command"),
            "capfence cap delegate " + held.id + " --to parent/child --scope 127.0.0.2:9");
  const Json own = child.Ask("GET", "/v1/denials");
  EXPECT_EQ(own.Objects("denials").size(), 1);
  EXPECT_THAT(own.Dump(), Not(HasSubstr(held.id)));
}

TEST_F(Why, ARunOnATerminalEndsWithASummaryAndWithItsCommandsStatus) {
  WriteFile(work + "/file", "");
  const Terminal terminal;
  const auto on_terminal = [&](const std::string& script) {
    return Process(capfenced.CliInShell(R"(exec "$@" 2>&3)", RunOf({}, {"sh", "-c", script})),
                   {.fds = {terminal.slave()}});
  };
  EXPECT_EQ(on_terminal("cat " + work + "/file; exit 7").Wait().status, 7);
  terminal.ReadUntil("Run it again with --grant fs:read=" + work + "/file");
  EXPECT_THAT(capfenced.Cli({"why"}).out,
              HasSubstr("run it again with --grant fs:read=" + work + "/file"));
  EXPECT_THAT(capfenced.Cli(RunOf({}, {"cat", work + "/file"})).err, Not(HasSubstr("capfence:")));

  EXPECT_EQ(on_terminal("kill -USR1 $$").Wait().status, -SIGUSR1);
  Process trapping = on_terminal("trap 'exit 9' TERM; echo ready; while :; do sleep 0.1; done");
  trapping.AwaitOutput("ready");
  trapping.Signal(SIGTERM);
  EXPECT_EQ(trapping.Wait().status, 9);
  Process killed = on_terminal("echo $$; exec sleep 600");
  killed.AwaitOutput("\n");
  const pid_t command = std::stoi(killed.Output());
  killed.Signal(SIGKILL);
  Await("the command to end", [&] { return HasEnded(command); });
}

using Learning = GuestTest;

TEST_F(Learning, TheSameCommandThenPassesWithNoDenial) {
  const std::string work = MakeTemporaryDirectory();
  for (const char* folder : {"/src", "/out", "/unused"}) fs::create_directory(work + folder);
  WriteFile(work + "/src/main.c", "int main(void) { return 0; }\n");
  WriteFile(work + "/unused/file", "");
  const Server server(SOCK_DGRAM, "127.0.0.2");
  const Strings command =
      Script(fmt::format("set -e; cd {}; name=$(mktemp -d -p out); gcc src/main.c -o $name/a; mv "
                         "$name/a $name/b; $name/b; "
                         "echo x >/dev/udp/127.0.0.2/{}; echo done",
                         work, server.address().port()));
  const Finished learned =
      capfenced.Cli(Concat({"learn", "--as", "build", "--scratch", "--"}, command));
  ASSERT_EQ(learned.status, 0) << learned.err;
  EXPECT_EQ(learned.err, "done\n");
  for (const std::string& grant :
       {"fs:read=" + work + "/src/main.c", "fs:write=" + work + "/out", "fs:exec=" + work + "/out",
        "net:connect=" + server.address().Text()}) {
    EXPECT_THAT(learned.out, HasSubstr('"' + grant + '"'));
  }
  EXPECT_LT(Lines(learned.out).size(), 15) << learned.out;
  for (const Json& record : capfenced.TakeRecords()) EXPECT_EQ(record["mode"], "learn") << record;

  capfenced.Apply(kOpenNetwork + learned.out);
  const Strings options = {"--profile", "build", "--scratch"};
  EXPECT_EQ(capfenced.Cli(RunOf(options, command)).out, "done\n");
  for (const Json& denial : capfenced.TakeRecords("denied")) ADD_FAILURE() << denial;
  EXPECT_EQ(capfenced.Cli(RunOf(options, {"cat", work + "/unused/file"})).status, 1);
}

TEST_F(Learning, WaivesNeitherIsolationNorThePolicy) {
  capfenced.Apply(ConnectOnlyTo("127.0.0.2"));
  Puppet task = Start("learner", {{"learn", true}, {"base", false}});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(task.Call(Probe, Address("127.0.0.2", 9)), 0);
  const std::vector<Json> waived = capfenced.TakeRecords("waived");
  ASSERT_EQ(waived.size(), 1);
  EXPECT_EQ(waived[0]["object"], "127.0.0.2:9");
  EXPECT_EQ(task.Try(Probe, Address("127.0.0.3", 9)), NoCapability("net:connect", "127.0.0.3:9"));
  EXPECT_EQ(task.Try(kill, getpid(), SIGCONT), Isolated(fmt::format("signal pid {}", getpid())));
  EXPECT_EQ(task.Try(OpenToRead, std::string("/dev/kmsg")), OffLimits("fs:read", "/dev/kmsg"));
  const std::string store = capfenced.directory() + "/state/state.db";
  EXPECT_EQ(task.Try(OpenToRead, store), OffLimits("fs:read", store));
  EXPECT_EQ(capfenced.Show("learner")["mode"], "learn");
  EXPECT_EQ(capfenced.Cli({"check", "learner", "net:connect", "127.0.0.2:9"}).status, 0);
  EXPECT_EQ(capfenced.Cli({"check", "learner", "net:connect", "127.0.0.3:9"}).status, 1);
  for (const Strings& listing : {Strings{"sandbox", "list"}, {"sandbox", "show", "learner"}}) {
    EXPECT_THAT(capfenced.Cli(listing).out, ::testing::ContainsRegex("learn([^e]|$)"));
  }
  capfenced.Act("suspend", "learner");
  EXPECT_EQ(task.Call(Probe, Address("127.0.0.2", 9)), -EPERM);

  const Finished inside =
      capfenced.Cli(RunOf({"--ro", ProgramFolder()}, Script("capfence learn -- true")));
  EXPECT_EQ(inside.status, 125);
  EXPECT_THAT(inside.err, HasSubstr("only from outside any sandbox"));
}

}  // namespace
}  // namespace capfence::test
