// The shared library, as another program links it.
#include <capfence/v1/client.h>

#include "tests/guest/harness/fixture.h"

namespace capfence::test {
namespace {

using ::testing::ElementsAre;

class Library : public GuestTest {
 protected:
  v1::Client client{v1::Options().RunDir(capfenced.directory() + "/run")};
};

TEST_F(Library, RequestsAndRepliesCarryTheirFields) {
  const v1::Terms terms = v1::Terms().Except({"127.0.0.3"}).Ttl(std::chrono::hours(1));
  const v1::Sandbox sandbox = client
                                  .CreateSandbox(v1::NewSandbox("agent")
                                                     .Group("tenant")
                                                     .Base(false)
                                                     .Grants({"net:connect=127.0.0.0/8"})
                                                     .On(terms))
                                  .value();
  EXPECT_EQ(sandbox.fence(), client.GetStatus()->fence());
  EXPECT_EQ(sandbox.epoch(), client.GetEpoch()->epoch());
  EXPECT_EQ(sandbox.scratch(), std::nullopt);
  EXPECT_EQ(client.ListSandboxes("tenant")->sandboxes().at(0).id(), sandbox.id());

  const v1::Capability held = sandbox.capabilities().at(0);
  EXPECT_EQ(held.class_name(), "net:connect");
  EXPECT_THAT(held.except(), ElementsAre("127.0.0.3"));
  EXPECT_TRUE(held.expires());
  EXPECT_EQ(client.Verify(held.token().value())->id(), held.id());
  EXPECT_EQ(client.Check("agent", "net:connect", "127.0.0.2:80")->capability(), held.id());

  const uint64_t seen = capfenced.TakeRecords().back().Number("seq");
  const auto everyone = v1::Selection::OfGroup("tenant");
  EXPECT_THAT(client.Suspend(everyone)->sandboxes(), ElementsAre("agent"));
  EXPECT_EQ(client.Check("agent", "net:connect", "127.0.0.2:80")->errno_name(), "EACCES");
  EXPECT_EQ(client.ReadAudit(v1::AuditQuery().After(seen))->records().at(0).event(), "suspend");
  client.Resume(everyone).value();
  EXPECT_EQ(client.GetCapability(held.id())->state(), "live");
  EXPECT_EQ(client.Destroy(everyone)->revoked(), 1);
}

TEST_F(Library, ErrorsCarryTheirFacts) {
  const uint64_t old = capfenced.Create("parent").Number("epoch");
  const Held token = capfenced.Mint("parent", "net:connect", {"127.0.0.0/8"});
  v1::Publication narrower(v1::PolicyFile(PolicyWith(ConnectOnlyTo("127.0.0.1", kRequiresRaw))));
  EXPECT_THAT(client.Publish(narrower).error().sandboxes(), ElementsAre("parent"));
  const uint64_t narrow = client.Publish(narrower.Force())->epoch();
  capfenced.Create("child");

  v1::Delegation delegation(token.token, "child");
  const v1::Error mismatch = client.Delegate(delegation).error();
  EXPECT_EQ(mismatch.code(), v1::code::kEpochMismatch);
  EXPECT_TRUE(mismatch.retryable());
  EXPECT_EQ(mismatch.token_epoch(), old);
  EXPECT_EQ(mismatch.receiver_epoch(), narrow);
  EXPECT_THAT(client.Delegate(delegation.Remint()).error().missing(), ElementsAre("net:raw"));
  EXPECT_EQ(client.Verify(token.token).error().epoch(), old);

  const v1::Comparison broken(v1::PolicyFile("\n[").Name("p.toml"));
  EXPECT_EQ(client.Compare(broken).error().file(), "p.toml");
  EXPECT_EQ(client.Compare(broken).error().line(), 2);
  EXPECT_THROW(client.GetSandbox("no/body").value(), v1::Exception);
}

TEST_F(Library, AKeyMakesAChangeOnce) {
  capfenced.Create("agent");
  const v1::IdempotencyKey key(fmt::format("library-{}", capfenced.Fence()));
  const v1::NewCapability request("agent", "net:raw");
  const v1::Capability first = client.Mint(request, key).value();
  EXPECT_EQ(client.Mint(request, key)->id(), first.id());
  EXPECT_EQ(first.fence(), capfenced.Fence());
  EXPECT_TRUE(client.Revoke(first.id(), key).FailedWith(v1::code::kIdempotencyKeyReused));
  EXPECT_NE(client.Mint(request)->id(), first.id());
}

}  // namespace
}  // namespace capfence::test
