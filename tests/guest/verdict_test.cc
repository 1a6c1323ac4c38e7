// Why the hooks deny: revocation, expiry, suspension and prerequisites, and which reason wins.
#include <fcntl.h>
#include <linux/tcp.h>
#include <sys/sendfile.h>

#include <array>

#include "tests/guest/harness/fixture.h"

namespace capfence::test {
namespace {

long Sendfile(int fd) {
  const Fd file(memfd_create("payload", MFD_CLOEXEC));
  off_t offset = 0;
  return Write(file.get()) < 0 ? -1 : sendfile(fd, file.get(), &offset, kPayload.size());
}

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{};
    Checked(pipe(ends.data()), "make a pipe");
    out.Reset(ends[0]);
    in.Reset(ends[1]);
  }
  Fd out;
  Fd in;
};

long SpliceTo(int fd) {
  const Pipe pipe;
  Write(pipe.in.get());
  return splice(pipe.out.get(), nullptr, fd, nullptr, kPayload.size(), 0);
}

long SpliceFrom(int fd) { return splice(fd, nullptr, Pipe().in.get(), nullptr, 1, 0); }

long ReceiveBatch(int fd) {
  char byte = 0;
  iovec data{&byte, 1};
  mmsghdr entry{{.msg_iov = &data, .msg_iovlen = 1}};
  return recvmmsg(fd, &entry, 1, 0, nullptr);
}

struct Use {
  const char* name;
  long (*call)(int fd);
  bool sends;
};

constexpr auto kUses = std::to_array<Use>({{"send", Send, true},
                                           {"write", Write, true},
                                           {"sendfile", Sendfile, true},

                                           {"recv", Receive, false},
                                           {"recvmmsg", ReceiveBatch, false},
                                           {"read", Read, false}});

// A connection from a puppet to the test.
class Conversation {
 public:
  Conversation(Puppet& agent, const Server& server)
      : agent_(agent),
        fd_(agent.Must(Dial, SOCK_STREAM, server.address())),
        far_end_(server.Accept()) {}

  // Every way to use it must get this verdict, and carry data only if it is allowed.
  void Expect(const Verdict& verdict) {
    for (const Use& use : kUses) {
      if (!use.sends) Checked(Send(far_end_.get()), "send");
      ASSERT_EQ(agent_.Try(use.call, fd_), verdict) << use.name;
      if (use.sends && verdict == kAllowed) {
        EXPECT_EQ(ReceiveFrom(far_end_.get()), kPayload) << use.name;
      }
      EXPECT_TRUE(IsQuiet(far_end_.get())) << use.name;
    }
    // The filter can't tell these from a splice between pipes, so programs always fall back.
    EXPECT_EQ(agent_.Try(SpliceTo, fd_), Unrecorded(EINVAL));
    EXPECT_EQ(agent_.Try(SpliceFrom, fd_), Unrecorded(EINVAL));
  }

 private:
  Puppet& agent_;
  int fd_;
  Fd far_end_;
};

class Verdicts : public GuestTest {
 protected:
  const Server server{SOCK_STREAM, "127.0.0.2"};
  const Address peer = server.address();
  const std::string object = peer.Text();
};
using Revoke = Verdicts;

TEST_F(Revoke, CutsAnOpenConnectionWhileAnotherGoesOn) {
  const Server second(SOCK_STREAM, "127.0.0.3");
  Puppet agent = Start("agent", {{"grants", List({"net:connect=127.0.0.3"})}});
  const Held capability = capfenced.Mint("agent", "net:connect", {"127.0.0.2"});
  Conversation cut(agent, server);
  Conversation kept(agent, second);
  cut.Expect(kAllowed);

  capfenced.Revoke(capability);
  cut.Expect(Denied("revoked", capability, object));
  kept.Expect(kAllowed);
  EXPECT_EQ(agent.Try(Dial, SOCK_STREAM, peer), Denied("revoked", capability, object));
}

TEST_F(Revoke, StopsAReadThroughASocketOption) {
  const auto receive_zero_copy = [](int fd) {
    char byte = 0;
    tcp_zerocopy_receive request{.copybuf_address = reinterpret_cast<uintptr_t>(&byte),
                                 .copybuf_len = 1};
    socklen_t size = sizeof(request);
    return getsockopt(fd, IPPROTO_TCP, TCP_ZEROCOPY_RECEIVE, &request, &size);
  };
  Puppet agent = Start("agent");
  const Held capability = capfenced.Mint("agent", "net:connect", {"127.0.0.2"});
  const int fd = agent.Must(Dial, SOCK_STREAM, peer);
  const Fd far_end = server.Accept();
  Checked(Send(far_end.get()), "send");
  EXPECT_EQ(agent.Try(receive_zero_copy, fd), kAllowed);
  capfenced.Revoke(capability);
  EXPECT_EQ(agent.Try(receive_zero_copy, fd), Denied("revoked", capability, object));
}

TEST_F(Revoke, ReachesADelegateAtDepthEightInOneCommit) {
  Puppet root = Start("depth-0");
  std::vector<Held> chain = {capfenced.Mint("depth-0", "net:connect", {"127.0.0.0/8"})};
  for (int depth = 1; depth <= 8; ++depth) {
    const std::string name = fmt::format("depth-{}", depth);
    capfenced.Create(name);
    chain.push_back(capfenced.Delegate(chain.back(), name));
  }
  Puppet leaf(capfenced, "depth-8");
  Conversation conversation(leaf, server);
  conversation.Expect(kAllowed);

  const uint64_t fence = capfenced.Fence();
  const Json reply = capfenced.Revoke(chain[1]);
  EXPECT_EQ(reply.Number("revoked"), 8);
  EXPECT_EQ(reply.Number("fence"), fence + 1);
  conversation.Expect(Denied("revoked", chain[8], object));
  EXPECT_EQ(root.Try(Probe, peer), kAllowed);
}

TEST_F(Revoke, LeavesAnOverlappingCapabilityWorking) {
  // A dead /32 must not hide a live /8, nor the reverse, nor a live twin.
  for (const auto& [dead, live] : {std::pair{"127.0.0.2", "127.0.0.0/8"},
                                   {"127.0.0.0/8", "127.0.0.2"},
                                   {"127.0.0.2", "127.0.0.2"}}) {
    Puppet agent = Start("agent");
    const Held older = capfenced.Mint("agent", "net:connect", {dead});
    Conversation conversation(agent, server);
    capfenced.Mint("agent", "net:connect", {live});
    capfenced.Revoke(capfenced.Mint("agent", "net:connect", {dead}));
    capfenced.Revoke(older);
    conversation.Expect(kAllowed);
    capfenced.Act("destroy", "agent");
  }
}

TEST_F(Revoke, FollowsFromDestroyingTheDelegator) {
  capfenced.Create("parent");
  Puppet child = Start("child");
  const Held held =
      capfenced.Delegate(capfenced.Mint("parent", "net:connect", {"127.0.0.2"}), "child");
  ASSERT_EQ(child.Try(Probe, peer), kAllowed);
  capfenced.Act("destroy", "parent");
  EXPECT_EQ(child.Try(Probe, peer), Denied("revoked", held, object));
}

TEST_F(Revoke, TheLatest256DeadCapabilitiesAreStillNamed) {
  const Server second(SOCK_STREAM, "127.0.0.3");
  Puppet agent = Start("agent");
  const auto bury = [&](const std::string& scope) {
    Held capability = capfenced.Mint("agent", "net:connect", {scope});
    capfenced.Revoke(capability);
    return capability;
  };
  const Held oldest = bury("127.0.0.2");
  const Held next = bury("127.0.0.3");
  for (int dead = 2; dead < 256; ++dead) bury("127.0.0.4");
  EXPECT_EQ(agent.Try(Probe, peer), Denied("revoked", oldest, object));

  bury("127.0.0.4");
  Await("the oldest to be forgotten", [&] { return agent.Call(Probe, peer) != -EACCES; });
  capfenced.TakeRecords();
  EXPECT_EQ(agent.Try(Probe, peer), NoCapability("net:connect", object));
  EXPECT_EQ(agent.Try(Probe, second.address()), Denied("revoked", next, second.address().Text()));
  EXPECT_EQ(capfenced.TryDelegate(oldest.token, "agent").Code(), "revoked");
}

TEST_F(Verdicts, ARecordSaysWhoWhatAndWhen) {
  const Json sandbox = capfenced.Create("agent", {{"group", "tenant"}});
  Puppet agent(capfenced, "agent");
  const Held capability = capfenced.Mint("agent", "net:connect", {"127.0.0.2"});
  const uint64_t fence = capfenced.Revoke(capability).Number("fence");
  ASSERT_EQ(agent.Call(Probe, peer), -EACCES);

  const std::vector<Json> records = capfenced.TakeRecords();
  Strings events;
  for (const Json& record : records) {
    EXPECT_EQ(record.Number("seq"), records.front().Number("seq") + events.size());
    events.push_back(record.Text("event"));
  }
  ASSERT_EQ(events, Strings({"create", "mint", "revoke", "denied"}));
  EXPECT_EQ(records[2]["scopes"], List({"127.0.0.2"}));
  const Json& denial = records.back();
  EXPECT_EQ(denial.Number("fence"), fence);
  EXPECT_EQ(denial["sandbox"], "agent");
  EXPECT_EQ(denial["sandbox_id"], sandbox["id"]);
  EXPECT_EQ(denial["group"], "tenant");
  EXPECT_EQ(denial["epoch"], sandbox["epoch"]);
  EXPECT_EQ(denial.Number("pid"), agent.pid());
  EXPECT_EQ(denial["comm"], "guest_test");
  EXPECT_EQ(denial.Text("capability"), capability.id);
  EXPECT_THAT(denial.Text("time"), ::testing::MatchesRegex("[0-9-]{10}T[0-9:.]{15}Z"));
  EXPECT_EQ(capfenced.Show("agent").Number("denials"), 1);
}

TEST_F(Verdicts, ACapabilityExpiresOnTimeWithItsChildren) {
  constexpr BootTime kTtl = 500'000'000;
  capfenced.Create("parent");
  Puppet child = Start("child");
  const Held lasting = capfenced.Mint("child", "net:connect", {"127.0.0.2"}, {{"ttl", "1h"}});
  Conversation conversation(child, server);
  conversation.Expect(kAllowed);
  capfenced.Revoke(lasting);

  // On a slow machine the parent can expire before it has been passed on.
  BootTime ttl = kTtl / 2;
  BootTime earliest = 0;
  Json delegated;
  do {
    ttl *= 2;
    earliest = BootNow() + ttl;
    const Held parent = capfenced.Mint("parent", "net:connect", {"127.0.0.2"},
                                       {{"ttl", fmt::format("{}ms", ttl / 1'000'000)}});
    delegated = capfenced.TryDelegate(parent.id, "child", {{"ttl", "1h"}});
  } while (delegated.Code() == "expired");
  const BootTime latest = BootNow() + ttl;

  Await("the expiry", [&] {
    const BootTime asked = BootNow();
    const bool allowed = child.Call(Probe, peer) == 0;
    EXPECT_TRUE(allowed ? asked < latest : BootNow() >= earliest);
    return !allowed;
  });
  capfenced.TakeRecords();
  conversation.Expect(Denied("expired", Held(delegated), object));
}

TEST_F(Verdicts, SuspensionDeniesUntilResumeAndKillsNothing) {
  Puppet agent = Start("agent");
  Puppet bystander = Start("bystander", {{"grants", List({"net:connect=127.0.0.2"})}});
  const Held capability = capfenced.Mint("agent", "net:connect", {"127.0.0.2"});
  Conversation conversation(agent, server);

  capfenced.Act("suspend", "agent");
  conversation.Expect(Denied("suspended", capability, object));
  EXPECT_EQ(bystander.Try(Probe, peer), kAllowed);
  capfenced.Apply(kOpenNetwork);
  EXPECT_EQ(agent.Try(Probe, peer), Denied("suspended", capability, object));
  capfenced.Act("resume", "agent");
  conversation.Expect(kAllowed);
}

TEST_F(Verdicts, AClassIsUsableOnlyWhileItsPrerequisiteIs) {
  capfenced.Apply(ConnectOnlyTo("127.0.0.0/8", kRequiresRaw));
  Puppet agent = Start("agent");
  const Held raw = capfenced.Mint("agent", "net:raw");
  const Held capability = capfenced.Mint("agent", "net:connect", {"127.0.0.2"});
  const Verdict missing = Denied("prerequisite_missing", capability, object);
  EXPECT_EQ(agent.Try(Probe, peer), kAllowed);

  capfenced.Revoke(raw);
  EXPECT_EQ(agent.Try(Probe, peer), missing);
  capfenced.MintExpired("agent", "net:raw");
  EXPECT_EQ(agent.Try(Probe, peer), missing);

  capfenced.Create("lender");
  const Held lent = capfenced.Mint("lender", "net:raw");
  capfenced.Delegate(lent, "agent");
  EXPECT_EQ(agent.Try(Probe, peer), kAllowed);
  capfenced.Revoke(lent);
  EXPECT_EQ(agent.Try(Probe, peer), missing);
}

// Each step adds a cause and removes none.
TEST_F(Verdicts, TheEarliestCheckThatFailsGivesTheReason) {
  const Server second(SOCK_STREAM, "127.0.0.3");
  capfenced.Apply(ConnectOnlyTo("127.0.0.0/8", kRequiresRaw));
  Puppet agent = Start("agent");
  const Held raw = capfenced.Mint("agent", "net:raw");
  const Held lasting = capfenced.Mint("agent", "net:connect", {"127.0.0.2"});
  const Held brief = capfenced.MintExpired("agent", "net:connect", {"127.0.0.3"});
  const auto expect = [&](const char* reason, const Held& capability, const Address& address) {
    EXPECT_EQ(agent.Try(Probe, address), Denied(reason, capability, address.Text()));
    EXPECT_EQ(capfenced.Get("/v1/capabilities/" + capability.id)["state"], reason);
  };
  ASSERT_EQ(agent.Try(Probe, peer), kAllowed);

  capfenced.Revoke(raw);
  expect("prerequisite_missing", lasting, peer);
  capfenced.Apply(ConnectOnlyTo("127.0.1.0/24", kRequiresRaw));
  expect("out_of_policy", lasting, peer);
  capfenced.ForcePublish(ConnectOnlyTo("127.0.1.1", kRequiresRaw));
  capfenced.Create("first-of-the-next");
  expect("stale_epoch", lasting, peer);
  capfenced.Act("suspend", "agent");
  expect("suspended", lasting, peer);
  expect("expired", brief, second.address());
  capfenced.Revoke(brief);
  expect("revoked", brief, second.address());

  const Server never_granted(SOCK_STREAM, "127.0.0.4");
  EXPECT_EQ(agent.Try(Probe, never_granted.address()),
            NoCapability("net:connect", never_granted.address().Text()));
}

TEST_F(Verdicts, TheCapabilityThatGetsFurthestIsNamed) {
  Puppet agent = Start("agent");
  capfenced.Revoke(capfenced.Mint("agent", "net:connect", {"127.0.0.0/8"}));
  const Held expired = capfenced.MintExpired("agent", "net:connect", {"127.0.0.0/16"});
  capfenced.Revoke(capfenced.Mint("agent", "net:connect", {"127.0.0.2"}));
  EXPECT_EQ(agent.Try(Probe, peer), Denied("expired", expired, object));

  const Held live = capfenced.Mint("agent", "net:connect", {"127.0.0.0/24"});
  capfenced.Apply(ConnectOnlyTo("127.0.0.1"));
  EXPECT_EQ(agent.Try(Probe, peer), Denied("out_of_policy", live, object));
}

}  // namespace
}  // namespace capfence::test
