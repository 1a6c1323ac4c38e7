// What a host that is cut off, paused or dead can still do, and what others wait for.
#include <fcntl.h>

#include "tests/guest/agents/agent.h"
#include "tests/guest/fleet/site.h"
#include "tests/guest/races/pinned.h"

namespace capfence::test {
namespace {

BootTime LeaseOf(const Daemon& daemon) {
  return AtomicLoad(Pinned<cf_config>(daemon, "cf_config").entries()[0].lease);
}

long OpenToWrite(const std::string& path) { return open(path.c_str(), O_WRONLY | O_CREAT, 0600); }

TEST_F(Fleet, ACutOffHostKeepsOnlyWhatIsItsOwnAndRecovers) {
  const std::string path = site.directory() + "/notes";
  const Address own("127.0.0.2", 9);
  Puppet task = Start(c, "task");
  Puppet heir = Start(c, "heir");
  const Held given = Give(a, Root(a, "net:connect", {"127.0.0.1"}), "c:task");
  const Held writing = Give(a, Root(a, "fs:write", {path}), "c:task");
  const Held passed = Give(c, given, "heir");
  const Held local = c.Mint("task", "net:connect", {"127.0.0.2"});
  long file = -1;
  Await("the file", [&] { return (file = task.Call(OpenToWrite, path)) >= 0; });
  Await("a write", [&] { return task.Call(Write, static_cast<int>(file)) >= 0; });
  AwaitAllowed(c, task, peer);

  Site::Cut("c");
  AwaitLease(c, "lapsed");
  EXPECT_EQ(task.Try(Probe, peer), Denied("lease_lapsed", given, peer.Text()));
  EXPECT_EQ(task.Try(Write, static_cast<int>(file)), Denied("lease_lapsed", writing, path));
  EXPECT_EQ(heir.Try(Probe, peer), Denied("lease_lapsed", passed, peer.Text()));
  EXPECT_EQ(task.Try(Probe, own), kAllowed);
  EXPECT_THAT(c.Cli({"check", "task", "net:connect", peer.Text()}).out, HasSubstr("lease_lapsed"));
  EXPECT_THAT(c.Cli({"why", "heir"}).out, HasSubstr("back in touch"));
  EXPECT_THAT(c.Cli({"metrics"}).out, HasSubstr("\ncapfence_fleet_lease_seconds 0\n"));
  for (const Json& refused : {c.TryCreate("new"), c.TryDelegate(local.id, "heir"),
                              c.TryDelegate(local.id, "a:parent"), c.TryApply(kOpenNetwork)}) {
    EXPECT_EQ(refused.Code(), "lease_lapsed");
    EXPECT_EQ(refused["retryable"], true);
  }
  EXPECT_EQ(a.TryDelegate(Root(a, "net:raw", {}).id, "c:task").Code(), "host_unreachable");
  EXPECT_EQ(Agent(c, "heir").TryCreate("kid").Text("detail"),
            "this host is out of touch with the fleet");
  c.Revoke(writing);
  EXPECT_EQ(task.Try(Write, static_cast<int>(file)), Denied("revoked", writing, path));
  c.Revoke(local);
  EXPECT_EQ(task.Try(Probe, own), Denied("revoked", local, own.Text()));

  Site::Heal("c");
  AwaitAllowed(c, task, peer);
  AwaitAllowed(c, heir, peer);
  for (const Json& held : c.Show("task").Objects("capabilities"))
    EXPECT_NE(held["class"], "net:raw");
}

TEST_F(Fleet, APrerequisiteFromAnotherHostNeedsTheLeaseToo) {
  a.Apply(ConnectOnlyTo("127.0.0.1", kRequiresRaw));
  Puppet task = Start(c, "task");
  Give(a, Root(a, "net:raw", {}), "c:task");
  Await("the mint", [&] { return c.TryMint("task", "net:connect", {"127.0.0.1"}).Code() == "ok"; });
  AwaitAllowed(c, task, peer);
  Site::Cut("c");
  AwaitLease(c, "lapsed");
  EXPECT_THAT(task.Try(Probe, peer), HasSubstr("prerequisite_missing"));
  c.Mint("task", "net:raw", {}, {{"ttl", "1h"}});
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);
}

TEST_F(Fleet, TheKernelEndsTheLeaseOfADeadDaemon) {
  Puppet task = Start(c, "task");
  const Held root = Root(a, "net:connect", {"127.0.0.1"});
  const Held given = Give(a, root, "c:task");
  AwaitAllowed(c, task, peer);
  c.Stop(SIGKILL);

  EXPECT_EQ(a.Revoke(root).Texts("lapsed"), Strings{"c"});
  EXPECT_LT(LeaseOf(c), BootNow());
  EXPECT_EQ(task.Call(Probe, peer), -EACCES);
  EXPECT_EQ(a.TryApply(kOpenNetwork).Ok().Texts("lapsed"), Strings{"c"});
  EXPECT_EQ(a.Get("/v1/fleet").Objects("hosts").at(2).Text("lease"), "lapsed");

  c.Start();
  EXPECT_EQ(c.TakeRecords("denied").at(0).Text("reason"), "lease_lapsed");
  AwaitLease(c, "held");
  EXPECT_EQ(task.Try(Probe, peer), Denied("revoked", given, peer.Text()));
  EXPECT_EQ(c.Show("task").Number("epoch"), a.Show("parent").Number("epoch"));
}

TEST_F(Fleet, ARevokeOnACutOffHostSaysSoAndIsCarriedOutLater) {
  Puppet task = Start(b, "task");
  const Held root = Root(c, "net:connect", {"127.0.0.1"});
  const Held given = Give(c, root, "b:task");
  Site::Cut("c");
  EXPECT_EQ(c.Request("DELETE", "/v1/capabilities/" + root.id).body.Code(), "unconfirmed");
  EXPECT_EQ(c.Verify(root.token).Code(), "revoked");
  EXPECT_EQ(c.Get("/v1/fleet").Number("unconfirmed"), 1U);
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);

  Site::Heal("c");
  Await("the revocation", [&] { return c.Get("/v1/fleet").Number("unconfirmed") == 0; });
  EXPECT_EQ(task.Try(Probe, peer), Denied("revoked", given, peer.Text()));
}

TEST_F(Fleet, ADestroyWaitsForARevocationThatIsStillOnItsWay) {
  Puppet task = Start(b, "task");
  const Held root = Root(a, "net:connect", {"127.0.0.1"});
  const Held given = Give(a, root, "b:task");
  b.process().Signal(SIGSTOP);
  Process revoke = a.StartCli({"cap", "revoke", root.id});
  Await("the revocation", [&] { return a.Verify(root.token).Code() == "revoked"; });
  Process destroy = a.StartCli({"--json", "sandbox", "destroy", "parent"});
  Await("the commit", [&] { return a.Get(RouteOf("parent")).Code() == "not_found"; });
  b.process().Signal(SIGCONT);
  EXPECT_EQ(Json::Parse(destroy.Wait().out).Texts("hosts"), Strings{"b"});
  EXPECT_EQ(task.Try(Probe, peer), Denied("revoked", given, peer.Text()));
  EXPECT_EQ(revoke.Wait().status, 0);
}

TEST_F(Fleet, AFirstBindingWaitsForOtherHostsAndIsHitlessForThoseItMoves) {
  Puppet moved = Start(a, "moved", {{"grants", List({"net:connect=127.0.0.0/8"})}});
  Puppet left = Start(b, "left");
  const Held stale = b.Mint("left", "net:connect", {"127.0.0.0/8"});
  a.ForcePublish(ConnectOnlyTo("127.0.0.1"));

  b.process().Signal(SIGSTOP);
  Process rebind = a.StartCli({"sandbox", "rebind", "moved"});
  Await("the wait", [&] { return a.Get("/v1/fleet").Texts("waiting_for") == Strings{"b"}; });
  EXPECT_EQ(moved.Try(Probe, peer), kAllowed);
  EXPECT_FALSE(HasEnded(rebind.pid()));
  b.process().Signal(SIGCONT);
  EXPECT_EQ(rebind.Wait().status, 0);
  EXPECT_EQ(left.Try(Probe, peer), Denied("stale_epoch", stale, peer.Text()));
  EXPECT_EQ(moved.Try(Probe, peer), kAllowed);
  b.Act("rebind", "left");
  EXPECT_EQ(left.Try(Probe, peer), kAllowed);
}

}  // namespace
}  // namespace capfence::test
