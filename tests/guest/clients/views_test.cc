// What the CLI shows to people: the losses of a policy, and its manners on a terminal.
#include <sys/ioctl.h>

#include "tests/guest/harness/fixture.h"
#include "tests/guest/harness/terminal.h"

namespace capfence::test {
namespace {

using ::testing::ContainsRegex;
using ::testing::ElementsAre;

const Fields kBare = {{"base", false}};

class PolicyLosses : public GuestTest {
 protected:
  Json Compare(const std::string& policy) {
    return capfenced.Post("/v1/policy/diff", {{"text", policy}}).Ok();
  }

  std::string Shown(const std::string& policy) {
    return capfenced.Cli({"policy", "diff", "-"}, {.input = policy}).out;
  }

  static Strings Losers(const Json& diff) {
    Strings ids;
    for (const Json& loss : diff.Objects("losses")) ids.push_back(loss.Text("capability"));
    return ids;
  }
};

TEST_F(PolicyLosses, NameWhatEachLiveCapabilityLoses) {
  capfenced.Create("agent", kBare);
  capfenced.Create("canary", {{"base", false}, {"group", "canary"}});
  const Held part = capfenced.Mint("agent", "net:connect", {"127.0.0.0/8"});
  const Held whole = capfenced.Mint("agent", "net:connect", {"[::1]:80"});
  capfenced.Mint("agent", "net:connect", {"127.0.0.1"});
  capfenced.Revoke(capfenced.Mint("agent", "net:connect", {"[::1]"}));
  capfenced.MintExpired("agent", "net:connect", {"[::1]"});
  const Held needy = capfenced.Mint("canary", "net:connect", {"127.0.0.1"});
  const std::string policy = PolicyWith(ConnectOnlyTo("127.0.0.0/24", R"(deny = ["127.0.0.9"]
[groups.canary.classes."net:connect"]
allow = ["127.0.0.1"]
requires = ["net:raw"])"));

  const std::string before = capfenced.State();
  EXPECT_THAT(Losers(Compare(policy)), ElementsAre(part.id, whole.id, needy.id));
  const std::string shown = Shown(policy);
  EXPECT_THAT(shown, HasSubstr("net:connect narrows for group canary (1 sandbox)\n"));
  EXPECT_THAT(shown, HasSubstr("3 capabilities of 2 sandboxes would lose access"));
  EXPECT_THAT(
      shown,
      ContainsRegex(part.id +
                    " +agent +default +net:connect +127.0.0.0/8 except 127.0.0.0/24; 127.0.0.9\n"));
  EXPECT_THAT(shown, ContainsRegex(whole.id + "[^\n]* all: .::1.:80\n"));
  EXPECT_THAT(shown, ContainsRegex(needy.id + "[^\n]* all, until it can use net:raw\n"));
  EXPECT_EQ(capfenced.State(), before);

  capfenced.Post("/v1/epochs", {{"text", policy}, {"apply", true}, {"force", true}}).Ok();
  EXPECT_EQ(capfenced.Get("/v1/capabilities/" + whole.id)["state"], "out_of_policy");
  EXPECT_EQ(capfenced.Get("/v1/capabilities/" + needy.id)["state"], "prerequisite_missing");
  EXPECT_EQ(Compare(policy).Number("losing_capabilities"), 0);
}

TEST_F(PolicyLosses, CoverPathsNamesAndAPrerequisiteThatIsHeld) {
  capfenced.Create("agent", kBare);
  const Held files = capfenced.Mint("agent", "fs:read", {"/srv"});
  capfenced.Mint("agent", "fs:read", {"/opt"}, {{"except", List({"**/.env"})}});
  capfenced.Mint("agent", "net:connect", {"127.0.0.1"});
  capfenced.Mint("agent", "net:raw");
  const std::string policy = ConnectOnlyTo("127.0.0.1", kRequiresRaw) + R"([classes."fs:read"]
allow = ["/"]
deny = ["/srv/keys", "/root", "**/.env"])";
  EXPECT_THAT(Losers(Compare(policy)), ElementsAre(files.id));
  EXPECT_THAT(Shown(policy), HasSubstr("fs:read  /srv/keys; **/.env\n"));
}

TEST_F(PolicyLosses, ALongListIsCutAndSaysSo) {
  Strings grants;
  for (int i = 1; i <= 210; ++i) grants.push_back(fmt::format("net:connect=127.0.1.{}", i));
  capfenced.Create("agent", {{"base", false}, {"grants", List(grants)}});
  const std::string shown = Shown(PolicyWith(ConnectOnlyTo("127.0.0.1")));
  EXPECT_THAT(shown, HasSubstr("210 capabilities of 1 sandbox"));
  EXPECT_THAT(shown, HasSubstr("cut after the first 200."));
}

class OnATerminal : public GuestTest {
 protected:
  static constexpr unsigned short kColumns = 72;

  void SetUp() override {
    GuestTest::SetUp();
    const winsize size{.ws_row = 24, .ws_col = kColumns};
    Checked(ioctl(terminal.master(), TIOCSWINSZ, &size), "size a pty");
  }

  // The terminal is descriptor 3. `env` replaces the guest's own TERM.
  Process StartInShell(const std::string& script, const Strings& arguments,
                       const Strings& environment) {
    return Process(Concat(Concat({"env"}, environment), capfenced.CliInShell(script, arguments)),
                   {.fds = {terminal.slave()}});
  }

  std::string Shown(const Strings& arguments, const Strings& environment) {
    const Process cli = StartInShell(R"("$@" >&3; printf END >&3)", arguments, environment);
    return terminal.ReadUntil("END");
  }

  Terminal terminal;
};

TEST_F(OnATerminal, TablesFitAndAreColouredOnlyIfWanted) {
  capfenced.Create("agent", kBare);
  const std::string path = "/srv/" + std::string(100, 'z');
  capfenced.Mint("agent", "fs:read", {path});
  EXPECT_THAT(Shown({"cap", "list"}, {"TERM=xterm"}), HasSubstr("\x1b[32mlive\x1b[0m"));
  for (const Strings& plain : {Strings{"TERM=xterm", "NO_COLOR=1"}, Strings{"TERM=dumb"}}) {
    const std::string shown = Shown({"cap", "list"}, plain);
    EXPECT_THAT(shown, Not(HasSubstr("\x1b")));
    EXPECT_EQ(std::ranges::count(shown, 'z'), 100);
    for (const std::string& line : Lines(shown))
      EXPECT_LE(line.find_last_not_of('\r') + 1, kColumns);
  }
  const Finished piped =
      StartInShell(R"("$@")", {"cap", "list"}, {"TERM=xterm", "COLUMNS=40"}).Wait();
  EXPECT_THAT(piped.out, HasSubstr(" live   " + path + "\n"));
}

TEST_F(OnATerminal, ALongWaitShowsProgressThatTheCommandDoesNotInherit) {
  const Strings probe = {"grep", "-E", "^(Threads|SigBlk|SigIgn)", "/proc/self/status"};
  const std::string unhurried = OutputOf(capfenced.CliInShell(R"(exec "$@")", RunOf({}, probe)));
  capfenced.process().Signal(SIGSTOP);
  const std::shared_ptr<void> resume(nullptr, [&](void*) { capfenced.process().Signal(SIGCONT); });
  Process cli = StartInShell(R"(exec "$@" 2>&3)", RunOf({}, probe), {"TERM=xterm"});
  terminal.ReadUntil("capfence: waiting for the daemon (");
  capfenced.process().Signal(SIGCONT);
  EXPECT_EQ(cli.Wait().out, unhurried);
  Checked(WriteAll(terminal.slave(), "the pty", "END"));
  EXPECT_THAT(terminal.ReadUntil("END"), ::testing::EndsWith(" s)\r\x1b[KEND"));
}

}  // namespace
}  // namespace capfence::test
