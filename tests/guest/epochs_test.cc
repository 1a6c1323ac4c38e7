// Rolling the policy, and the boundary that delegation draws between epochs.
#include <atomic>

#include "base/files.h"
#include "tests/guest/harness/fixture.h"

namespace capfence::test {
namespace {

// The agent holds all of 127.0.0.0/8. Narrowing to kLoopback keeps `kept` and drops `dropped`.
class Epochs : public GuestTest {
 protected:
  static constexpr const char* kLoopback = "127.0.0.1";

  Held MintWide(std::string_view sandbox, Fields terms = {}) {
    return capfenced.Mint(sandbox, "net:connect", {"127.0.0.0/8"}, std::move(terms));
  }

  const Server kept_server{SOCK_STREAM, kLoopback};
  const Server dropped_server{SOCK_STREAM, "127.0.0.2"};
  const Address kept = kept_server.address();
  const Address dropped = dropped_server.address();
};

TEST_F(Epochs, TheIncident) {
  Puppet parent = Start("parent");
  const Held old = MintWide("parent");
  ASSERT_EQ(parent.Try(Dial, SOCK_STREAM, dropped), kAllowed);
  const uint64_t before = capfenced.Show("parent").Number("epoch");
  const uint64_t after = capfenced.ForcePublish(ConnectOnlyTo(kLoopback, kRequiresRaw));
  Puppet child = Start("child");

  const Json mismatch = capfenced.TryDelegate(old.token, "child");
  EXPECT_EQ(mismatch.Code(), "epoch_mismatch");
  EXPECT_EQ(mismatch.Number("token_epoch"), before);
  EXPECT_EQ(mismatch.Number("receiver_epoch"), after);

  const std::string state = capfenced.State();
  const Json reminted = capfenced.TryRemint(old.token, "child").Ok();
  EXPECT_EQ(reminted.Text("id"), old.id);
  EXPECT_EQ(reminted.Number("epoch"), after);
  EXPECT_EQ(reminted.Texts("usable"), Strings({kLoopback}));
  EXPECT_EQ(capfenced.State(), state);

  EXPECT_EQ(capfenced.TryDelegate(reminted.Text("token"), "child").Code(), "prerequisite_missing");
  capfenced.Mint("child", "net:raw");
  const Held held = capfenced.Delegate(Held(reminted), "child");
  EXPECT_EQ(child.Try(Dial, SOCK_STREAM, kept), kAllowed);
  EXPECT_EQ(child.Try(Dial, SOCK_STREAM, dropped), Denied("out_of_policy", held, dropped.Text()));
  EXPECT_EQ(parent.Try(Dial, SOCK_STREAM, kept), Denied("stale_epoch", old, kept.Text()));

  // Staleness is not inherited, but revocation is.
  capfenced.Revoke(old);
  EXPECT_EQ(child.Try(Dial, SOCK_STREAM, kept), Denied("revoked", held, kept.Text()));
}

TEST_F(Epochs, ApplyNarrowsWhatIsOpenAndARollbackRestoresIt) {
  Puppet agent = Start("agent");
  const Held capability = MintWide("agent");
  const int fd = agent.Must(Dial, SOCK_STREAM, dropped);
  const uint64_t fence = capfenced.Fence();

  const Json applied = capfenced.TryApply(ConnectOnlyTo(kLoopback)).Ok();
  EXPECT_EQ(applied.Number("fence"), fence + 1);
  EXPECT_EQ(applied.Number("moved"), 1);
  EXPECT_EQ(agent.Try(Probe, kept), kAllowed);
  EXPECT_EQ(agent.Try(Send, fd), Denied("out_of_policy", capability, dropped.Text()));
  EXPECT_EQ(capfenced.Verify(capability.token).Code(), "stale_epoch");

  capfenced.Apply("");
  EXPECT_EQ(agent.Try(Probe, kept), Denied("out_of_policy", capability, kept.Text()));

  capfenced.Apply(kOpenNetwork);
  EXPECT_EQ(agent.Try(Send, fd), kAllowed);
  const Held current(capfenced.Get("/v1/capabilities/" + capability.id));
  EXPECT_EQ(capfenced.Verify(current.token).Code(), "ok");
  EXPECT_EQ(capfenced.Verify(capability.token).Code(), "stale_epoch");
}

TEST_F(Epochs, AClassGoesStaleAtTheFirstBindingAndForGood) {
  Puppet agent = Start("agent", {{"grants", List({"net:bind=127.0.0.1"})}});
  const Held capability = MintWide("agent");
  const Json refused = capfenced.TryPublish(ConnectOnlyTo(kLoopback));
  EXPECT_EQ(refused.Code(), "force_required");
  EXPECT_EQ(refused.Texts("sandboxes"), Strings({"agent"}));
  capfenced.ForcePublish(ConnectOnlyTo(kLoopback));
  EXPECT_EQ(agent.Try(Probe, dropped), kAllowed);

  capfenced.Create("newcomer");
  const Verdict stale = Denied("stale_epoch", capability, kept.Text());
  EXPECT_EQ(agent.Try(Probe, kept), stale);
  EXPECT_EQ(capfenced.Show("agent").Texts("stale"), Strings({"net:connect"}));
  EXPECT_EQ(capfenced.TryMint("agent", "net:connect", {kLoopback}).Code(), "stale_epoch");
  EXPECT_EQ(agent.Try(OpenListener, Address(kLoopback, FreshPort())), kAllowed);

  capfenced.Act("destroy", "newcomer");
  capfenced.TryPublish(kOpenNetwork).Ok();
  capfenced.Create("newcomer");
  EXPECT_EQ(agent.Try(Probe, kept), stale);

  capfenced.Act("rebind", "agent");
  EXPECT_EQ(agent.Try(Probe, dropped), kAllowed);
}

TEST_F(Epochs, WideningNeedsNoForceAndReachesOnlyThoseWhoMove) {
  capfenced.Apply(ConnectOnlyTo(kLoopback));
  Puppet stays = Start("stays");
  Puppet moves = Start("moves");
  const Held capability = MintWide("stays");
  MintWide("moves");
  const uint64_t old_epoch = capfenced.Show("stays").Number("epoch");
  capfenced.TryPublish(kOpenNetwork).Ok();
  capfenced.Act("rebind", "moves");

  EXPECT_EQ(moves.Try(Probe, dropped), kAllowed);
  EXPECT_EQ(stays.Try(Probe, kept), kAllowed);
  EXPECT_EQ(stays.Try(Probe, dropped), Denied("out_of_policy", capability, dropped.Text()));
  const Fields back = {{"names", List({"moves"})}, {"epoch", old_epoch}};
  EXPECT_EQ(capfenced.Post("/v1/actions/rebind", back).Code(), "epoch_not_later");
}

TEST_F(Epochs, TighteningOneGroupLeavesTheOthersAlone) {
  const std::string tightened = kOpenNetwork + R"([groups.canary.classes."net:connect"]
                                                  allow = ["127.0.0.1"])";
  Puppet canary = Start("canary", {{"group", "canary"}});
  Puppet usual = Start("usual");
  const Held capability = MintWide("canary");
  const Held untouched = MintWide("usual");
  EXPECT_EQ(capfenced.TryPublish(tightened).Texts("sandboxes"), Strings({"canary"}));

  capfenced.ForcePublish(tightened);
  capfenced.Create("newcomer");
  EXPECT_EQ(canary.Try(Probe, kept), Denied("stale_epoch", capability, kept.Text()));
  EXPECT_EQ(usual.Try(Probe, dropped), kAllowed);

  EXPECT_EQ(capfenced.Post("/v1/actions/rebind", {{"group", "canary"}}).Texts("sandboxes"),
            Strings({"canary"}));
  EXPECT_EQ(canary.Try(Probe, kept), kAllowed);
  capfenced.Apply(tightened);
  EXPECT_EQ(canary.Try(Probe, dropped), Denied("out_of_policy", capability, dropped.Text()));
  EXPECT_EQ(usual.Try(Probe, dropped), kAllowed);
  EXPECT_EQ(capfenced.Verify(untouched.token).Code(), "ok");
}

TEST_F(Epochs, NumbersOnlyRiseAndAStaleWriterIsRefused) {
  const uint64_t epoch = capfenced.Apply(kOpenNetwork);
  EXPECT_EQ(capfenced.TryApply("", {{"epoch", epoch}}).Code(), "epoch_not_later");
  EXPECT_EQ(capfenced.TryApply("", {{"if_epoch", epoch - 1}}).Code(), "epoch_changed");
  EXPECT_THAT(
      capfenced.Cli({"policy", "apply", "/dev/null", "--if-epoch", std::to_string(epoch - 1)}).err,
      HasSubstr("epoch_changed"));
  EXPECT_EQ(capfenced.TryApply("", {{"if_epoch", epoch}, {"epoch", epoch + 5}}).Number("epoch"),
            epoch + 5);
}

TEST_F(Epochs, AProfileGivesItsGrants) {
  capfenced.Apply(kOpenNetwork + R"([profiles.local]
                                    grants = ["net:connect=127.0.0.1"])");
  Puppet agent = Start("agent", {{"profiles", List({"local"})}});
  EXPECT_EQ(agent.Try(Probe, kept), kAllowed);
  EXPECT_EQ(agent.Try(Probe, dropped), NoCapability("net:connect", dropped.Text()));
}

struct Counts {
  std::atomic<bool> stop;
  std::atomic<int> rounds;
  std::atomic<int> wrong;
};

TEST_F(Epochs, ARollIsHitless) {
  const Shared<Counts> counts;
  capfenced.Apply(ConnectOnlyTo(kLoopback));
  Puppet agent = Start("agent");
  MintWide("agent");
  agent.Begin(
      [](Counts* shared, Address allowed, Address denied) {
        const Fd fd(socket(AF_INET, SOCK_DGRAM, 0));
        for (; !shared->stop; ++shared->rounds) {
          for (int i = 0; i < 200; ++i) shared->wrong += Connect(fd.get(), allowed) != 0;
          shared->wrong += Connect(fd.get(), denied) == 0;
        }
        return 0;
      },
      counts.get(), kept, dropped);

  for (int roll = 0; roll < 20; ++roll) {
    const int rounds = counts->rounds;
    capfenced.Apply(ConnectOnlyTo(roll % 2 == 0 ? "127.0.0.0/31" : kLoopback));
    Await("the agent to go on", [&] { return counts->rounds > rounds; });
  }
  counts->stop = true;
  agent.Finish();
  EXPECT_EQ(counts->wrong, 0);
}

class Delegation : public Epochs {
 protected:
  void SetUp() override {
    Epochs::SetUp();
    capfenced.Create("parent");
    capfenced.Create("child");
  }

  // A refusal is typed and recorded, and commits nothing.
  void ExpectRefusal(const std::string& code, std::string_view token, std::string_view to,
                     const Fields& options = {}) {
    SCOPED_TRACE(code);
    const uint64_t fence = capfenced.Fence();
    const Json reply = capfenced.TryDelegate(token, to, options);
    ASSERT_EQ(reply.Code(), code) << reply;
    EXPECT_EQ(reply["retryable"],
              code == "epoch_mismatch" || code == "stale_epoch" || code == "prerequisite_missing");
    EXPECT_EQ(capfenced.Fence(), fence);
    const std::vector<Json> records = capfenced.TakeRecords("delegation_refused");
    ASSERT_EQ(records.size(), 1);
    EXPECT_EQ(records.front().Code(), code);
  }

  static std::string Changed(std::string token) {
    token.back() = token.back() == 'A' ? 'B' : 'A';
    return token;
  }
};

// Each step adds a cause that is checked earlier, and keeps the later ones where they can coexist.
TEST_F(Delegation, TheEarliestCheckThatFailsGivesTheCode) {
  const auto ceiling = [](std::string_view strict) {
    return kOpenNetwork + fmt::format(R"([groups.gated.classes."net:connect"]
                                         allow = ["127.0.0.0/8"]
                                         requires = ["net:raw"]
                                         [groups.strict.classes."net:connect"]
                                         allow = [{}]
                                         requires = ["net:raw"])",
                                      strict);
  };
  const Fields too_much = {{"scopes", List({"127.0.0.0/8"})}};
  const Fields keep = {{"delegable", false}};
  capfenced.Apply(ceiling(R"("127.0.1.1")"));
  capfenced.Create("gated", {{"group", "gated"}});
  capfenced.Create("strict", {{"group", "strict"}});
  const Held usual = capfenced.Mint("parent", "net:connect", {kLoopback});
  const Held personal = capfenced.Mint("parent", "net:connect", {kLoopback}, keep);
  const Held brief = capfenced.MintExpired("parent", "net:connect", {kLoopback}, keep);

  ExpectRefusal("prerequisite_missing", usual.token, "gated");
  ExpectRefusal("scope_exceeds", usual.token, "gated", too_much);
  ExpectRefusal("class_not_allowed", usual.token, "strict", too_much);
  capfenced.ForcePublish(ceiling(""));
  capfenced.Create("later", {{"group", "strict"}});
  ExpectRefusal("stale_epoch", usual.token, "strict", too_much);
  capfenced.ForcePublish(ConnectOnlyTo("127.0.1.1"));
  ExpectRefusal("epoch_mismatch", usual.token, "later", too_much);
  ExpectRefusal("not_delegable", personal.token, "later", too_much);
  capfenced.Act("suspend", "parent");
  ExpectRefusal("suspended", personal.token, "later", too_much);
  ExpectRefusal("expired", brief.id, "later", too_much);
  capfenced.Revoke(brief);
  ExpectRefusal("revoked", brief.id, "later", too_much);
  capfenced.Revoke(personal);
  ExpectRefusal("revoked", personal.token, "later", too_much);
  ExpectRefusal("forged", Changed(personal.token), "later", too_much);
  ExpectRefusal("malformed", Changed(personal.token) + "=", "later", too_much);
}

TEST_F(Delegation, AChildGetsWhatWasAskedAndNoMore) {
  Puppet child(capfenced, "child");
  const Held wide = MintWide("parent");
  const Held narrow =
      capfenced.Delegate(wide, "child", {{"scopes", List({kLoopback})}, {"delegable", false}});
  EXPECT_EQ(child.Try(Probe, kept), kAllowed);
  EXPECT_EQ(child.Try(Probe, dropped), NoCapability("net:connect", dropped.Text()));
  ExpectRefusal("not_delegable", narrow.token, "parent");
  ExpectRefusal("scope_exceeds", wide.token, "child", {{"scopes", List({"[::1]"})}});
}

TEST_F(Delegation, RemintingAndDelegatingCanBeOneCommit) {
  const Held old = MintWide("parent");
  capfenced.ForcePublish(ConnectOnlyTo(kLoopback));
  Puppet later = Start("later");
  const uint64_t fence = capfenced.Fence();
  EXPECT_EQ(capfenced.TryDelegate(old.token, "later", {{"remint", true}}).Number("fence"),
            fence + 1);
  EXPECT_EQ(later.Try(Probe, kept), kAllowed);
}

TEST_F(Delegation, RemintingRevivesNothing) {
  const Held live = MintWide("parent");
  const Held raw = capfenced.Mint("parent", "net:raw");
  const Held revoked = MintWide("parent");
  const Held expired = capfenced.MintExpired("parent", "net:connect", {kLoopback});
  capfenced.Revoke(revoked);
  capfenced.ForcePublish(R"(classes."net:connect".allow = ["127.0.0.1"])");
  capfenced.Create("later");

  EXPECT_EQ(capfenced.TryRemint(live.token, "later").Code(), "ok");
  EXPECT_EQ(capfenced.TryRemint(Changed(live.token), "later").Code(), "forged");
  EXPECT_EQ(capfenced.TryRemint(revoked.token, "later").Code(), "revoked");
  EXPECT_EQ(capfenced.TryRemint(expired.id, "later").Code(), "expired");
  EXPECT_EQ(capfenced.TryRemint(live.token, "child").Code(), "stale_epoch");
  EXPECT_EQ(capfenced.TryRemint(raw.token, "later").Code(), "class_not_allowed");
}

TEST_F(Delegation, AForgedTokenHasNoFieldEchoed) {
  const Held capability = MintWide("parent");
  const Json reply = capfenced.TryDelegate(Changed(capability.token), "child");
  const Json record = capfenced.TakeRecords("delegation_refused").at(0);
  EXPECT_EQ(reply.Code(), "forged");
  EXPECT_THAT(reply.Dump() + record.Dump(), Not(HasSubstr(capability.id)));
}

TEST_F(Delegation, TokensReachNoLogAndNoError) {
  const Held parent = MintWide("parent");
  const Held child = capfenced.Delegate(parent, "child");
  std::string seen;
  for (const std::string& token : {parent.token, Changed(parent.token), parent.token + "\n"}) {
    seen += capfenced.TryDelegate(token, "child", {{"scopes", List({"[::1]"})}}).Dump();
    seen += capfenced.TryDelegate(token, "nobody").Dump();
    capfenced.TryRemint(token, "child");
    capfenced.Verify(token);
  }
  // Arguments in the wrong order.
  seen += capfenced.TryDelegate("child", parent.token).Dump();
  seen += capfenced.TryDelegate(child.token, parent.token).Dump();
  seen += capfenced.TryRemint(child.token, parent.token).Dump();
  seen += capfenced.Get("/v1/capabilities/" + parent.token).Dump();
  seen += capfenced.Get("/v1/sandboxes/" + parent.token).Dump();
  seen += capfenced.TryCreate(parent.token).Dump();
  seen += capfenced.TryMint("child", "net:connect", {parent.token}).Dump();
  // This one is accepted, and so recorded.
  capfenced.Mint("child", "fs:read", {"/tmp/" + parent.token});
  capfenced.Revoke(parent);
  capfenced.TakeRecords();

  seen += Checked(ReadFile(capfenced.Get("/v1/status").Text("audit_log")));
  seen += capfenced.process().Errors();
  ASSERT_NE(seen.find(child.id), std::string::npos);
  for (const Held& capability : {parent, child}) {
    for (const size_t start : {0, 100}) {
      EXPECT_EQ(seen.find(capability.token.substr(start, 24)), std::string::npos) << start;
    }
  }
}

}  // namespace
}  // namespace capfence::test
