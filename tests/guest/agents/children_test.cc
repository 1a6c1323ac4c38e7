// Child sandboxes: inside their parent, and not the other way.
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/shm.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <thread>

#include "base/files.h"
#include "tests/guest/agents/agent.h"
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

namespace fs = std::filesystem;

class Children : public GuestTest {
 protected:
  Children() {
    fs::permissions(capfenced.directory(), fs::perms::others_exec, fs::perm_options::add);
    fs::permissions(work, fs::perms::all);
    fs::create_directory(work + "/src");
    WriteFile(work + "/src/main.c", "source\n");
    WriteFile(work + "/src/.env", "secret\n");
    WriteFile(work + "/notes", "notes\n");
  }

  Finished RunParent(const std::string& script, const Strings& options = {}) {
    const Strings grants = {"--name", "parent",        "--rw",   work,
                            "--ro",   ProgramFolder(), "--user", "nobody"};
    return capfenced.Cli(RunOf(Concat(grants, options), Script("cd " + work + "\n" + script)));
  }

  std::string work = MakeTemporaryDirectory();
};

long EnterBy(uint64_t sandbox_id, uint32_t slot) {
  const Result<bool> entered = EnterDescendant({.sandbox_id = sandbox_id, .slot = slot});
  errno = entered ? ESTALE : EINVAL;
  return entered.value_or(false) ? 0 : -1;
}

TEST_F(Children, AnAgentStartsASubAgentWithPartOfWhatItHolds) {
  const Finished finished = RunParent(R"(
      capfence run --name sub --ro src --ttl 10m -- sh -c 'cat src/main.c src/.env notes; touch src/new'
      echo "status $?"
      capfence run --ro /etc -- true; echo "status $?"
      capfence cap list)",
                                      {"--except", "**/.env"});
  EXPECT_THAT(finished.out, ::testing::StartsWith("source\nstatus 1\nstatus 125\n"))
      << finished.err;
  EXPECT_THAT(finished.out, HasSubstr(work));
  EXPECT_THAT(finished.err, HasSubstr("holds no capability that covers fs:read=/etc"));
  Strings denials;
  for (const Json& record : capfenced.TakeRecords("denied")) {
    if (record.Text("object").starts_with(work))
      denials.push_back(record.Text("sandbox") + " " + record.Text("object").substr(work.size()));
  }
  EXPECT_EQ(denials, Strings({"parent/sub /src/.env", "parent/sub /notes", "parent/sub /src/new"}));
}

TEST_F(Children, NestAndEachGetsAScratchFolderThatEndsWithIt) {
  const Finished finished = RunParent(fmt::format(R"(
      echo mine >"$TMPDIR/parents"
      home=$(capfence run --scratch --ro {} -- capfence run --scratch -- \
          sh -c 'echo data >$HOME/file && ! cat $0 && echo $HOME' "$TMPDIR/parents")
      [[ $home == "$TMPDIR"/*/home ]] && echo within
      while [[ -e $home ]]; do sleep 0.1; done
      cat "$TMPDIR/parents")",
                                                  ProgramFolder()),
                                      {"--scratch"});
  EXPECT_EQ(finished.out, "within\nmine\n") << finished.err;
}

TEST_F(Children, ATaskThatEntersOneRemembersNothingOfTheParent) {
  capfenced.Create("parent", {{"read_only", List({work})}});
  Agent parent(capfenced, "parent");
  parent.TryCreate("bare", {{"base", false}, {"scratch", false}}).Ok();
  const Ticket ticket = capfenced.AskToEnter("parent/bare").ticket;
  for (int i = 0; i < 3; ++i) parent.Must(file::Touch, work + "/notes", O_RDONLY);
  parent.Must(EnterBy, ticket.sandbox_id, ticket.slot);
  EXPECT_EQ(parent.Call(file::Touch, work + "/notes", O_RDONLY), -EPERM);
}

TEST_F(Children, MakeNoMoveThatWouldExposeAFileToThoseAbove) {
  for (const char* folder : {"/open", "/src/mine", "/src/sub"}) fs::create_directory(work + folder);
  WriteFile(work + "/src/sub/.env", "secret\n");
  Checked(mknod((work + "/src/socket").c_str(), S_IFSOCK | 0600, 0), "make a socket");
  capfenced.Create("parent", {{"read_write", List({work + "/open"})}, {"base", false}});
  capfenced.Mint("parent", "fs:read", {work + "/src"}, {{"except", List({"**/.env"})}});
  capfenced.Mint("parent", "fs:write", {work + "/src"});
  capfenced.Mint("parent", "unix:connect", {work + "/src/mine"});
  const Fields part = {{"read_write", List({work + "/src", work + "/open"})},
                       {"except", List({"**/.env"})},
                       {"base", false},
                       {"scratch", false}};
  Agent(capfenced, "parent").TryCreate("a", part).Ok();
  Agent(capfenced, "parent/a").TryCreate("b", part).Ok();
  for (const char* name : {"parent/a", "parent/a/b"}) {
    Puppet helper(capfenced, name);
    const auto move = [&](const char* from, const char* to) {
      return helper.Try(file::Rename, work + from, work + to);
    };
    EXPECT_EQ(move("/src/sub", "/src/moved"), kAllowed);
    EXPECT_EQ(move("/src/moved", "/src/sub"), kAllowed);
    EXPECT_EQ(move("/src/sub", "/open/sub"), NoCapability("fs:read", work + "/src/sub"));
    EXPECT_EQ(move("/src/socket", "/src/mine/socket"),
              NoCapability("unix:connect", work + "/src/socket"));
  }
}

TEST_F(Children, AScratchFolderIsNeverMadeThroughASymlink) {
  const std::string scratch =
      capfenced.Create("parent", {{"scratch", true}, {"base", false}}).Text("scratch");
  Agent agent(capfenced, "parent");
  fs::remove(scratch + "/tmp");
  fs::create_symlink(work + "/src", scratch + "/tmp");
  EXPECT_NE(agent.TryCreate("child", {{"scratch", true}, {"base", false}}).Code(), "ok");
  EXPECT_EQ(std::distance(fs::directory_iterator(work + "/src"), {}), 2);
}

TEST_F(Children, AParentReachesIntoAChildAndNotTheOtherWay) {
  capfenced.Create("parent");
  Agent parent(capfenced, "parent");
  parent.TryCreate("a").Ok();
  parent.TryCreate("b").Ok();
  Puppet a(capfenced, "parent/a");
  Puppet b(capfenced, "parent/b");
  const auto signal_of = [](const Puppet& target) {
    return Isolated(fmt::format("signal pid {}", target.pid()));
  };
  EXPECT_EQ(parent.Try(kill, a.pid(), SIGCONT), kAllowed);
  EXPECT_EQ(a.Try(kill, parent.pid(), SIGCONT), signal_of(parent));
  EXPECT_EQ(a.Try(kill, b.pid(), SIGCONT), signal_of(b));

  const auto read_status = [](pid_t pid) {
    return open(fmt::format("/proc/{}/status", pid).c_str(), O_RDONLY);
  };
  EXPECT_EQ(parent.Try(read_status, a.pid()), kAllowed);
  EXPECT_EQ(a.Try(read_status, parent.pid()),
            OffLimits("fs:read", fmt::format("/proc/{}/status", parent.pid())));

  const auto serve = [](const std::string& name) {
    sockaddr_un address{AF_UNIX};
    name.copy(address.sun_path + 1, name.size());
    const int fd = socket(AF_UNIX, SOCK_STREAM, 0);
    return bind(fd, reinterpret_cast<sockaddr*>(&address), 3 + name.size()) == 0 ? listen(fd, 1)
                                                                                 : -1;
  };
  const auto call = [](const std::string& name) {
    sockaddr_un address{AF_UNIX};
    name.copy(address.sun_path + 1, name.size());
    return connect(socket(AF_UNIX, SOCK_STREAM, 0), reinterpret_cast<sockaddr*>(&address),
                   3 + name.size());
  };
  parent.Must(serve, std::string("of-parent"));
  a.Must(serve, std::string("of-child"));
  EXPECT_EQ(parent.Try(call, std::string("of-child")), kAllowed);
  EXPECT_EQ(a.Try(call, std::string("of-parent")), NoCapability("unix:connect", "@of-parent"));

  const int above = parent.Must(shmget, IPC_PRIVATE, size_t{4096}, 0600);
  const int beneath = a.Must(shmget, IPC_PRIVATE, size_t{4096}, 0600);
  const auto remove = [](int id) { return shmctl(id, IPC_RMID, nullptr); };
  EXPECT_EQ(a.Try(remove, above), Isolated(fmt::format("System V object {}", above)));
  EXPECT_EQ(parent.Try(remove, beneath), kAllowed);
  EXPECT_EQ(parent.Try(remove, above), kAllowed);
}

TEST_F(Children, ATaskOnlyEverMovesDownwards) {
  capfenced.Create("parent", {{"grants", List({"net:connect=127.0.0.2"})}, {"base", true}});
  capfenced.Create("stranger");
  Agent task(capfenced, "parent");
  task.TryCreate("a").Ok();
  task.TryCreate("b").Ok();
  task.TryCreate("gone").Ok();
  const auto enter = [&](Puppet& who, const Ticket& ticket) {
    return who.Call(EnterBy, ticket.sandbox_id, ticket.slot);
  };
  const auto ticket = [&](const char* name) { return capfenced.AskToEnter(name).ticket; };
  const Ticket gone = ticket("parent/gone");
  const Puppet zombie_to_be(capfenced, "parent/gone");
  capfenced.Act("destroy", "parent/gone");
  EXPECT_EQ(enter(task, gone), -ESTALE);
  EXPECT_EQ(enter(task, ticket("stranger")), -ESTALE);

  Puppet threaded(capfenced, "parent");
  threaded.Must([] {
    std::thread(pause).detach();
    return 0;
  });
  EXPECT_EQ(enter(threaded, ticket("parent/a")), -EINVAL);

  const Address peer("127.0.0.2", 9);
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);
  EXPECT_EQ(enter(task, ticket("parent/a")), 0);
  EXPECT_EQ(task.Try(Probe, peer), NoCapability("net:connect", peer.Text()) + " of parent/a");
  EXPECT_EQ(task.Ask("GET", "/v1/status")["sandbox"], "parent/a");
  EXPECT_EQ(capfenced.Show("parent/a").Number("tasks"), 1);
  EXPECT_EQ(capfenced.Show("parent").Number("tasks"), 2);
  EXPECT_EQ(enter(task, ticket("parent")), -ESTALE);
  EXPECT_EQ(enter(task, ticket("parent/b")), -ESTALE);
}

TEST_F(Children, ATaskCannotAskToBeTracedFromBeneath) {
  capfenced.Create("parent");
  Agent task(capfenced, "parent");
  task.TryCreate("child").Ok();
  const Ticket child = capfenced.AskToEnter("parent/child").ticket;
  // Forks, and moves one of the two down. Gives the errno of the fork's PTRACE_TRACEME.
  const auto trace = [](bool tracer_moves, uint64_t id, uint32_t slot) -> long {
    std::array<int, 2> ready{};
    if (pipe(ready.data()) != 0) return -1;
    const pid_t tracee = fork();
    if ((tracee != 0) == tracer_moves && EnterBy(id, slot) != 0) _exit(1);
    if (tracee == 0) _exit(Read(ready[0]) < 0 || ptrace(PTRACE_TRACEME, 0, 0, 0) != 0 ? errno : 0);
    int status = 0;
    return Write(ready[1]) < 0 || waitpid(tracee, &status, 0) < 0 ? -1 : WEXITSTATUS(status);
  };
  EXPECT_EQ(task.Call(trace, false, child.sandbox_id, child.slot), 0);
  EXPECT_EQ(task.Call(trace, true, child.sandbox_id, child.slot), EPERM);
}

TEST_F(Children, FollowTheirParentIntoRevocationSuspensionAndDestruction) {
  capfenced.Create("parent");
  const Held root = capfenced.Mint("parent", "net:connect", {"127.0.0.0/24"});
  Agent parent(capfenced, "parent");
  const Fields options = {{"grants", List({"net:connect=127.0.0.2"})}, {"base", false}};
  parent.TryCreate("child", options).Ok();
  Agent child(capfenced, "parent/child");
  const Held leaf(child.TryCreate("leaf", options).Objects("capabilities").at(0));
  Puppet task(capfenced, "parent/child/leaf");
  const Address peer("127.0.0.2", 9);
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);

  capfenced.Act("suspend", "parent");
  EXPECT_EQ(task.Try(Probe, peer), Denied("suspended", leaf, peer.Text()));
  EXPECT_EQ(child.TryCreate("another").Code(), "suspended");
  EXPECT_EQ(child.Ask("POST", "/v1/sandboxes/leaf/launch").Code(), "suspended");
  capfenced.Act("resume", "parent");
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);

  capfenced.Revoke(root);
  EXPECT_EQ(task.Try(Probe, peer), Denied("revoked", leaf, peer.Text()));
  EXPECT_EQ(child.TryCreate("another", options).Code(), "revoked");

  const uint64_t fence = capfenced.Fence();
  const Json destroyed = capfenced.Act("destroy", "parent");
  EXPECT_EQ(destroyed.Texts("sandboxes"), Strings({"parent", "parent/child", "parent/child/leaf"}));
  EXPECT_EQ(destroyed.Number("fence"), fence + 1);
  EXPECT_EQ(task.Wait(), -SIGKILL);
}

TEST_F(Children, LoadASecondFilterIfTheirEpochRefusesMore) {
  capfenced.Create("parent", {{"read_only", List({ProgramFolder()})}, {"base", true}});
  Process parent = capfenced.StartCli(Concat({"exec", "parent", "--"}, Script(R"(
      capfence run -- setarch -R echo before; read -r
      setarch -R echo parent
      capfence run -- setarch -R echo after)")));
  parent.AwaitOutput("before");
  capfenced
      .TryApply("[syscalls]\ndeny = [\"personality\"]", {{"keep_filters", true}, {"force", false}})
      .Ok();
  EXPECT_EQ(parent.Wait().out, "before\nparent\n");
  EXPECT_THAT(capfenced.Cli({"why"}).out, HasSubstr("the system call \"personality\""));
}

}  // namespace
}  // namespace capfence::test
