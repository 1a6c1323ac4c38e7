// What a healthy fleet does with an epoch, a delegation and a revocation.
#include <boost/json/serialize.hpp>
#include <filesystem>

#include "tests/guest/agents/agent.h"
#include "tests/guest/fleet/site.h"
#include "tests/guest/races/pinned.h"

namespace capfence::test {
namespace {

using ::testing::Contains;
using ::testing::IsSupersetOf;

Json PostOnce(const Daemon& daemon, const std::string& key, std::string_view target,
              const Fields& body) {
  return daemon
      .Exchange(RequestText("POST", target, boost::json::serialize(body),
                            "Idempotency-Key: " + key + "\r\n"))
      .body;
}

TEST_F(Fleet, AnApplyOnOneHostRollsThemAll) {
  Puppet task = Start(b, "task");
  const Held held = b.Mint("task", "net:connect", {"127.0.0.0/8"});
  const Address far("127.1.0.5", 9);
  EXPECT_EQ(task.Try(Probe, far), kAllowed);

  const Json applied = a.TryApply(ConnectOnlyTo("127.0.0.1")).Ok();
  EXPECT_EQ(task.Try(Probe, far), Denied("out_of_policy", held, far.Text()));
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);
  EXPECT_THAT(applied.Texts("hosts"), IsSupersetOf({"a", "b"}));
  EXPECT_EQ(applied.Texts("hosts").size() + applied.Texts("lapsed").size(), 3U);
  EXPECT_EQ(b.Show("task").Number("epoch"), applied.Number("epoch"));
  EXPECT_EQ(b.TryApply(kOpenNetwork, {{"if_epoch", applied.Number("epoch") - 1}}).Code(),
            "epoch_changed");
  EXPECT_THAT(
      b.Cli({"fleet", "status"}).out,
      ::testing::ContainsRegex(fmt::format("\nb +{} +[0-9]+ +held", applied.Number("epoch"))));
}

TEST_F(Fleet, AHostThatCannotFollowALinkInADenyWaitsUntilItCan) {
  namespace fs = std::filesystem;
  const std::string folder = MakeTemporaryDirectory();
  const std::string link = folder + "/link";
  fs::create_symlink(folder + "/target", link);
  c.Create("task", {{"grants", List({"unix:connect=" + folder})}});
  const auto check = [&] {
    return c.Post(RouteOf("task") + "/check",
                  {{"class", "unix:connect"}, {"object", folder + "/target"}});
  };
  EXPECT_EQ(check()["allowed"], true);

  Site::Cut("c");
  const std::string text =
      fmt::format("classes.'unix:connect' = {{allow = ['/'], deny = ['{}']}}", link);
  const uint64_t epoch =
      a.Post("/v1/epochs", {{"text", text}, {"apply", true}, {"force", true}}).Ok().Number("epoch");
  fs::remove(link);
  fs::create_symlink(link, link);
  Site::Heal("c");
  Await("c to say why", [&] { return c.Get("/v1/fleet").Dump().find(link) != std::string::npos; });
  EXPECT_EQ(c.Get("/v1/fleet")["lease"], "lapsed");
  EXPECT_LT(c.Show("task").Number("epoch"), epoch);

  fs::create_symlink(folder + "/target", folder + "/new");
  fs::rename(folder + "/new", link);
  AwaitLease(c, "held");
  EXPECT_EQ(check()["reason"], "out_of_policy");
}

TEST_F(Fleet, TheBoundaryIsAtTheReceiversEpoch) {
  Puppet parent = Start(a, "parent");
  const Held root = a.Mint("parent", "net:connect", {"127.0.0.0/8"});
  const uint64_t old_epoch = a.Show("parent").Number("epoch");
  const std::string narrow = ConnectOnlyTo("127.0.0.1", kRequiresRaw);
  const Json unforced = b.TryPublish(narrow);
  ASSERT_EQ(unforced.Code(), "force_required");
  EXPECT_EQ(unforced.Text("host"), "a");
  const uint64_t new_epoch = b.ForcePublish(narrow);
  EXPECT_EQ(parent.Try(Probe, peer), kAllowed);
  Puppet child = Start(b, "child");
  EXPECT_EQ(parent.Try(Probe, peer), Denied("stale_epoch", root, peer.Text()));

  const Json mismatch = a.TryDelegate(root.token, "b:child");
  ASSERT_EQ(mismatch.Code(), "epoch_mismatch");
  EXPECT_EQ(mismatch.Number("token_epoch"), old_epoch);
  EXPECT_EQ(mismatch.Number("receiver_epoch"), new_epoch);
  EXPECT_EQ(mismatch["retryable"], true);
  EXPECT_EQ(a.TakeRecords("delegation_refused").at(0).Text("code"), "epoch_mismatch");
  const Json fresh = a.TryRemint(root.token, "b:child").Ok();
  EXPECT_EQ(fresh.Texts("usable"), Strings{"127.0.0.1"});
  const std::string token = fresh.Text("token");
  EXPECT_EQ(a.TryDelegate(token, "b:child", {{"scopes", List({"10.0.0.0/8"})}}).Code(),
            "scope_exceeds");
  EXPECT_EQ(a.TryDelegate(token, "b:child").Code(), "prerequisite_missing");
  EXPECT_EQ(a.TryDelegate(token, "b:nobody").Code(), "not_found");
  EXPECT_EQ(a.TryDelegate(token, "nowhere:child").Code(), "not_found");
  EXPECT_EQ(b.TryDelegate(token, "b:child").Code(), "forged");
  EXPECT_EQ(child.Try(Probe, peer), NoCapability("net:connect", peer.Text()));

  b.Mint("child", "net:raw");
  const Held given(a.TryDelegate(root.token, "b:child", {{"remint", true}}));
  EXPECT_EQ(b.TakeRecords("delegate").at(0).Text("from"), "a:parent");
  EXPECT_EQ(a.TakeRecords("export").at(0).Text("capability"), given.id);
  EXPECT_EQ(child.Try(Probe, peer), kAllowed);
  const Address far("127.1.0.5", 9);
  EXPECT_EQ(child.Try(Probe, far), Denied("out_of_policy", given, far.Text()));
  EXPECT_EQ(b.Verify(given.token).Ok().Text("origin"), "a");
  EXPECT_THAT(site.Etcdctl({"get", "--prefix", "/capfence/"}), Not(HasSubstr("cf1_")));
}

TEST_F(Fleet, ARevokeCutsAConnectionTwoHostsAway) {
  const Server server(SOCK_STREAM, "127.0.0.1");
  const Held root = Root(b, "net:connect", {"127.0.0.1"});
  Patiently([&] { return c.TryCreate("middle"); }).Ok();
  Puppet leaf = Start(a, "leaf");
  Puppet bystander = Start(a, "bystander");
  const Held last = Give(c, Give(b, root, "c:middle"), "a:leaf");
  Give(b, Root(b, "net:connect", {"127.0.0.1"}), "a:bystander");
  const int cut = leaf.Must(Dial, SOCK_STREAM, server.address());
  const int kept = bystander.Must(Dial, SOCK_STREAM, server.address());
  EXPECT_EQ(leaf.Try(Send, cut), kAllowed);

  c.process().Signal(SIGSTOP);  // The host in between has no part in it.
  const Json revoked = b.Revoke(root);
  EXPECT_EQ(leaf.Try(Send, cut), Denied("revoked", last, server.address().Text()));
  EXPECT_EQ(bystander.Try(Send, kept), kAllowed);
  EXPECT_EQ(revoked.Number("revoked"), 3U);
  EXPECT_EQ(revoked.Texts("hosts"), Strings{"a"});
  EXPECT_EQ(revoked.Texts("lapsed"), Strings{"c"});
}

TEST_F(Fleet, AnyHostRevokesByIdAndADestroyOrAnAgentReachesAsFar) {
  Puppet task = Start(b, "task");
  const Held root = Root(a, "net:connect", {"127.0.0.1"});
  const Held first = Give(a, root, "b:task");
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);
  EXPECT_EQ(b.Request("DELETE", "/v1/capabilities/" + root.id).body.Code(), "not_found");
  const uint64_t offered = a.Get("/v1/fleet").Number("position");
  Await("c to read the offer", [&] { return c.Get("/v1/fleet").Number("position") >= offered; });
  Patiently([&] { return c.Request("DELETE", "/v1/capabilities/" + first.id).body; });
  EXPECT_EQ(task.Try(Probe, peer), Denied("revoked", first, peer.Text()));

  Agent agent(a, "parent");
  agent.TryCreate("kid").Ok();
  const Held kids(agent.TryDelegate(root.id, "kid"));
  EXPECT_EQ(agent.TryDelegate(root.id, "b:task").Code(), "not_holder");
  Give(a, kids, "b:task");
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);
  EXPECT_FALSE(agent.Ask("DELETE", "/v1/capabilities/" + kids.id).Ok().Has("hosts"));
  EXPECT_THAT(task.Try(Probe, peer), HasSubstr("revoked"));

  Give(a, root, "b:task");
  EXPECT_EQ(task.Try(Probe, peer), kAllowed);
  EXPECT_EQ(a.Act("destroy", "parent").Texts("hosts"), Strings{"b"});
  EXPECT_THAT(task.Try(Probe, peer), HasSubstr("revoked"));
}

TEST_F(Fleet, AChildExpiresNoLaterThanItsParent) {
  b.Create("task");
  const Held root = Root(a, "net:connect", {"127.0.0.1"}, {{"ttl", "1h"}});
  const Held given = Give(a, root, "b:task", {{"ttl", "2h"}});
  const auto expiry = [](const Daemon& host, const Held& held) {
    const Pinned<cf_capability> table(host, "cf_capabilities");
    return std::ranges::find(table.entries(), ParseCapabilityId(held.id).value_or(0),
                             &cf_capability::id)
        ->expires;
  };
  EXPECT_LE(expiry(b, given), expiry(a, root));
  EXPECT_GT(expiry(b, given), expiry(a, root) - BootTime{600} * 1'000'000'000);
}

TEST_F(Fleet, AnAnswerThatIsTooLargeToGoWithAStatusArrives) {
  b.Create("task");
  Strings paths;
  for (int i = 0; i < 60; ++i)
    paths.push_back(fmt::format("{0}/{1:x>200}/{1:x>200}/{1:x>200}", site.directory(), i));
  const Json given = a.TryDelegate(Root(a, "fs:write", paths).id, "b:task").Ok();
  EXPECT_EQ(given.Texts("scopes").size(), paths.size());
}

TEST_F(Fleet, ARepeatedRequestActsOnce) {
  b.Create("task");
  const Fields delegation = {{"token", Root(a, "net:raw", {}).token}, {"to", "b:task"}};
  const Fields policy = {{"text", PolicyWith(kOpenNetwork)}, {"apply", true}};
  const Json given = PostOnce(a, "give", "/v1/tokens/delegate", delegation).Ok();
  const Json applied = PostOnce(a, "roll", "/v1/epochs", policy).Ok();
  EXPECT_EQ(PostOnce(a, "give", "/v1/tokens/delegate", delegation).Dump(), given.Dump());

  // As if it had died before it could keep the replies.
  a.Stop(SIGKILL);
  OutputOf({"sqlite3", a.directory() + "/state/state.db", "DELETE FROM receipts"});
  a.Start();
  EXPECT_EQ(PostOnce(a, "give", "/v1/tokens/delegate", delegation).Ok().Text("id"),
            given.Text("id"));
  EXPECT_EQ(PostOnce(a, "roll", "/v1/epochs", policy).Ok().Number("epoch"),
            applied.Number("epoch"));
  EXPECT_EQ(b.Get("/v1/fleet").Number("delegations"), 1U);
  EXPECT_EQ(b.Get("/v1/fleet").Number("epoch"), applied.Number("epoch"));
}

TEST_F(Fleet, AFilterOnAnotherHostHoldsBackAShorterList) {
  const Puppet task = Start(b, "task");
  const std::string shorter = "[syscalls]\ndeny = ['personality']\n" + kOpenNetwork;
  const Json refused = a.TryApply(shorter);
  ASSERT_EQ(refused.Code(), "filter_outdated");
  EXPECT_EQ(refused.Text("host"), "b");
  EXPECT_EQ(refused.Texts("sandboxes"), Strings{"task"});
  EXPECT_THAT(a.TryApply(shorter, {{"keep_filters", true}}).Ok().Texts("hosts"), Contains("b"));
}

}  // namespace
}  // namespace capfence::test
