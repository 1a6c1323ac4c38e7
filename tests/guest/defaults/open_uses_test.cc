// Promise 4, for the uses that pass no hook of their own.
#include <capfence/inside.h>
#include <capfence/maps.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <thread>
#include "base/files.h"

#include "tests/guest/agents/agent.h"
#include "tests/guest/audit/records.h"
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

void AwaitCall(pid_t pid, long call) {
  Await("the call to wait", [&] {
    return Checked(ReadFile(fmt::format("/proc/{}/syscall", pid)))
        .starts_with(fmt::format("{} ", call));
  });
}

long MapFile(int fd, int protection) {
  return reinterpret_cast<long>(mmap(nullptr, 4096, protection, MAP_SHARED, fd, 0));
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): an address travels as the result of a call.
char* PointerTo(long address) { return reinterpret_cast<char*>(address); }

long KeepStoring(long address, std::atomic<bool>* stop) {
  while (!*stop) std::atomic_ref(*reinterpret_cast<uint32_t*>(PointerTo(address)))++;
  return 0;
}

class Mappings : public TreeTest {
 protected:
  void SetUp() override {
    TreeTest::SetUp();
    Plant({"file", "other"});
    agent.emplace(capfenced, capfenced.Create("agent").Text("name"));
    Grant("fs:read", {""});
    writing.emplace(Grant("fs:write", {"file"}));
    fd = agent->Must(file::Open, At("file"), O_RDWR);
  }
  void AwaitStore() const {
    Await("a store",
          [&, before = ContentOf(At("file"))] { return ContentOf(At("file")) != before; });
  }
  void ExpectNoStore() const {
    const std::string before = ContentOf(At("file"));
    AwaitBootTime(BootNow() + 200'000'000);
    EXPECT_EQ(ContentOf(At("file")), before);
  }

  Shared<std::atomic<bool>> stop;
  std::optional<Puppet> agent;
  std::optional<Held> writing;
  int fd = -1;
};

TEST_F(Mappings, AProcessThatCouldStillStoreIsPausedUntilItMayAgain) {
  Puppet sibling(capfenced, "agent");
  Grant("fs:write", {"other"});
  sibling.Call(MapFile, sibling.Must(file::Open, At("other"), O_RDWR), PROT_WRITE);
  agent->Begin(KeepStoring, agent->Call(MapFile, fd, PROT_READ | PROT_WRITE), stop.get());
  AwaitStore();

  const std::vector<Json> paused = capfenced.Revoke(*writing).Objects("paused");
  ExpectNoStore();
  ASSERT_EQ(paused.size(), 1);
  EXPECT_EQ(paused[0].Number("pid"), agent->pid());
  EXPECT_EQ(paused[0].Text("sandbox"), "agent");
  const Json record = capfenced.TakeRecords("paused").at(0);
  EXPECT_EQ(record.Text("object") + " " + record.Text("reason"), At("file") + " revoked");

  EXPECT_EQ(sibling.Try(kill, agent->pid(), SIGCONT), kAllowed);
  const auto open_memory = [](pid_t pid) {
    return file::Touch(fmt::format("/proc/{}/mem", pid), O_RDWR);
  };
  EXPECT_LT(sibling.Call(open_memory, agent->pid()), 0);
  ExpectNoStore();

  Grant("fs:write", {"file"});
  AwaitStore();
  EXPECT_EQ(SchemaErrors({record, capfenced.TakeRecords("unpaused").at(0)}), "");
}

TEST_F(Mappings, SoItIsByASuspensionAPolicyAndAnExpiry) {
  agent->Begin(KeepStoring, agent->Call(MapFile, fd, PROT_READ | PROT_WRITE), stop.get());
  AwaitStore();
  EXPECT_THAT(capfenced.Cli({"sandbox", "suspend", "agent"}).out,
              HasSubstr(fmt::format("Paused process {}", agent->pid())));
  ExpectNoStore();
  capfenced.Act("resume", "agent");
  AwaitStore();

  Deny({}, {"file"});
  ExpectNoStore();
  Deny({}, {});
  AwaitStore();

  capfenced.Mint("agent", "fs:write", {At("file")}, {{"ttl", "1s"}});
  capfenced.TakeRecords();
  capfenced.Revoke(*writing);
  Await("the expiry", [&] { return !capfenced.TakeRecords("paused").empty(); });
  ExpectNoStore();
  capfenced.Act("destroy", "agent");
  EXPECT_EQ(agent->Wait(), -SIGKILL);
}

TEST_F(Mappings, SoItIsIfItHasTakenTheMappingIntoAChildSandbox) {
  const long address = agent->Call(MapFile, fd, PROT_READ | PROT_WRITE);
  Agent parent(capfenced, "agent");
  parent.TryCreate("child", {{"scratch", false}}).Ok();
  const Json ticket = parent.Ask("POST", "/v1/sandboxes/child/launch").Ok();
  const auto enter = [](uint64_t handle) {
    return ioctl(socket(AF_UNIX, SOCK_STREAM, 0), CF_IOCTL_ENTER, handle);
  };
  ASSERT_EQ(agent->Call(enter, ticket.Number("sandbox_id") << CF_SLOT_BITS | ticket.Number("slot")),
            -CF_IOCTL_DONE);
  agent->Begin(KeepStoring, address, stop.get());
  AwaitStore();
  EXPECT_EQ(capfenced.Revoke(*writing).Objects("paused").at(0).Text("sandbox"), "agent/child");
  ExpectNoStore();
}

void StoreAndMoveOn(long address) {
  std::atomic_ref(*reinterpret_cast<uint32_t*>(PointerTo(address)))++;
  std::thread(StoreAndMoveOn, address).detach();
}

TEST_F(Mappings, AndIfEachOfItsThreadsEndsAtOnce) {
  const auto start = [](long address) {
    const pid_t child = fork();
    if (child != 0) return child;
    StoreAndMoveOn(address);
    return static_cast<pid_t>(syscall(SYS_exit, 0));
  };
  const long address = agent->Call(MapFile, fd, PROT_READ | PROT_WRITE);
  agent->Must(start, address);
  agent->Must([](long at) { return munmap(PointerTo(at), 4096); }, address);
  AwaitStore();
  EXPECT_EQ(capfenced.Revoke(*writing).Objects("paused").size(), 1);
  ExpectNoStore();
}

TEST_F(Mappings, NoneIsMadeWritableOrGrownWithoutTheClass) {
  const long address = agent->Call(MapFile, fd, PROT_READ);
  const auto protect = [](long at, int protection) {
    return mprotect(PointerTo(at), 4096, protection);
  };
  const auto grow = [](long at, size_t from) {
    return reinterpret_cast<long>(mremap(PointerTo(at), from, 2 * from, MREMAP_MAYMOVE));
  };
  EXPECT_EQ(agent->Try(protect, address, PROT_READ | PROT_WRITE), kAllowed);
  EXPECT_EQ(agent->Try(protect, address, PROT_READ), kAllowed);
  EXPECT_FALSE(capfenced.Revoke(*writing).Has("paused"));
  EXPECT_EQ(agent->Try(protect, address, PROT_READ | PROT_WRITE),
            Denied("revoked", *writing, At("file")));

  const long grown = agent->Call(grow, address, 4096UL);
  ASSERT_GT(grown, 0);
  capfenced.Act("suspend", "agent");
  EXPECT_THAT(agent->Try(grow, grown, 8192UL),
              HasSubstr("[EACCES suspended fs:read " + At("file")));
}

using OpenUses = TreeTest;

TEST_F(OpenUses, NothingIsSplicedIntoANamedFifo) {
  Plant({"file"});
  Checked(mkfifo(At("fifo").c_str(), 0600), "make a FIFO");
  const Fd reader = OpenOutside(At("fifo"), O_RDONLY | O_NONBLOCK);
  Puppet agent = StartBare();
  Grant("fs:read", {"file"});
  const Held writing = Grant("fs:write", {"fifo"});
  const int fifo = agent.Must(file::Open, At("fifo"), O_WRONLY);
  const int source = agent.Must(file::Open, At("file"), O_RDONLY);
  const int pipe_end = agent.Must([] {
    std::array<int, 2> ends{};
    return pipe(ends.data()) == 0 && Write(ends[1]) > 0 ? ends[0] : -1;
  });
  EXPECT_EQ(agent.Try(Write, fifo), kAllowed);
  EXPECT_EQ(Read(reader.get()), 1);
  capfenced.Revoke(writing);
  EXPECT_EQ(agent.Try(Write, fifo), Denied("revoked", writing, At("fifo")));

  // Each errno is one from which programs fall back to write.
  const auto splice_at = [](int from, bool at_offset, int to) {
    loff_t offset = 0;
    return splice(from, at_offset ? &offset : nullptr, to, nullptr, 1, 0);
  };
  EXPECT_EQ(agent.Try(splice_at, pipe_end, false, fifo), Unrecorded(EINVAL));
  EXPECT_EQ(agent.Try(splice_at, source, true, fifo), Unrecorded(EINVAL));
  EXPECT_EQ(
      agent.Try([](int from, int to) { return sendfile(to, from, nullptr, 1); }, source, fifo),
      Unrecorded(EINVAL));
  EXPECT_EQ(agent.Try([](int from, int to) { return tee(from, to, 1, 0); }, pipe_end, fifo),
            Unrecorded(ENOSYS));
  EXPECT_EQ(agent.Try(
                [](int to) {
                  const iovec data{&to, 1};
                  return vmsplice(to, &data, 1, 0);
                },
                fifo),
            Unrecorded(ENOSYS));
  EXPECT_TRUE(IsQuiet(reader.get()));
}

TEST_F(OpenUses, SoItIsWithAFifoThatWasPassed) {
  Plant({"file"});
  Checked(mkfifo(At("fifo").c_str(), 0600), "make a FIFO");
  const Fd fifo = OpenOutside(At("fifo"), O_RDWR);
  Puppet agent = StartBare();
  Grant("fs:read", {"file"});
  const int source = agent.Must(file::Open, At("file"), O_RDONLY);
  const auto copy = [](int from, int to) { return sendfile(to, from, nullptr, 1); };
  EXPECT_EQ(agent.Try(copy, source, agent.Must(memfd_create, "copy", 0U)), kAllowed);
  EXPECT_EQ(agent.Try(copy, source, agent.Pass(fifo.get())), Unrecorded(EINVAL));
  EXPECT_TRUE(IsQuiet(fifo.get()));
}

long ReadEvent(int watcher) {
  std::array<char, 512> events{};
  return read(watcher, events.data(), events.size());
}

TEST_F(OpenUses, AWatchReportsNoNameAfterItsRevoke) {
  Plant({"watched/", "other/"});
  Puppet agent = StartBare();
  const Held reading = Grant("fs:read", {"watched"});
  const Held unrelated = Grant("fs:read", {"other"});
  const int watcher = agent.Must(inotify_init);
  agent.Must([](int fd,
                const std::string& path) { return inotify_add_watch(fd, path.c_str(), IN_CREATE); },
             watcher, At("watched"));
  capfenced.Revoke(unrelated);
  WriteFile(At("watched/first"), "");
  EXPECT_EQ(agent.Try(ReadEvent, watcher), kAllowed);

  agent.Begin(ReadEvent, watcher);
  AwaitCall(agent.pid(), SYS_read);
  capfenced.Revoke(reading);
  WriteFile(At("watched/second"), "");
  EXPECT_EQ(agent.Finish(), -EACCES);
  capfenced.TakeRecords();
  EXPECT_EQ(agent.Try(ReadEvent, watcher), Denied("revoked", reading, At("watched")));
}

TEST_F(OpenUses, AWatchWhoseNameIsForgottenLastsUntilItsSandboxLosesReading) {
  Plant({"other/"});
  const std::string disk = MakeTemporaryDirectory();
  OutputOf({"sh", "-ec",
            fmt::format("truncate -s 8M {0}.image; mkfs.ext4 -q {0}.image; mount -o loop {0}.image "
                        "{0}; mkdir {0}/quiet {0}/busy",
                        disk)});
  {
    Puppet agent = StartBare();
    const Held reading = capfenced.Mint("agent", "fs:read", {disk + "/quiet"});
    capfenced.Mint("agent", "fs:read", {disk + "/busy"});
    const int watcher = agent.Must(inotify_init1, IN_NONBLOCK);
    for (const char* name : {"/quiet", "/busy"}) {
      agent.Must(
          [](int fd, const std::string& path) {
            return inotify_add_watch(fd, path.c_str(), IN_CREATE);
          },
          watcher, disk + name);
    }
    WriteFile("/proc/sys/vm/drop_caches", "2");
    Deny({"other"}, {});
    capfenced.Act("suspend", "agent");
    capfenced.Act("resume", "agent");
    WriteFile(disk + "/busy/first", "");
    EXPECT_EQ(agent.Try(ReadEvent, watcher), kAllowed);

    capfenced.Revoke(reading);
    WriteFile("/proc/sys/vm/drop_caches", "2");
    EXPECT_THAT(agent.Try(ReadEvent, watcher), HasSubstr("EPERM limit"));
  }
  OutputOf({"umount", "--lazy", disk});
}

TEST_F(OpenUses, ACallThatIsWaitingGetsNothingThatComesAfterTheRevoke) {
  const Server server(SOCK_STREAM, "127.0.0.1");
  const Server other(SOCK_STREAM, "127.0.0.2");
  Puppet bystander = Start("agent", {{"grants", List({"net:connect=127.0.0.2"})}});
  bystander.Begin(Receive, bystander.Must(Dial, SOCK_STREAM, other.address()));
  const auto receive_two = [](int fd) -> long {
    iovec byte{&fd, 1};
    std::array<mmsghdr, 2> messages = {
        {{{.msg_iov = &byte, .msg_iovlen = 1}}, {{.msg_iov = &byte, .msg_iovlen = 1}}}};
    return recvmmsg(fd, messages.data(), messages.size(), 0, nullptr);
  };
  using Call = std::tuple<long (*)(int), long, bool>;
  for (const auto& [call, number, after_one] : {Call(Receive, SYS_recvfrom, false),
                                                {Read, SYS_read, false},
                                                {+receive_two, SYS_recvmmsg, true}}) {
    Puppet agent(capfenced, "agent");
    const Held held = capfenced.Mint("agent", "net:connect", {"127.0.0.1"});
    const int fd = agent.Must(Dial, SOCK_STREAM, server.address());
    const Fd peer = server.Accept();
    if (after_one) Checked(Send(peer.get()), "send");
    agent.Begin(call, fd);
    AwaitCall(agent.pid(), number);
    capfenced.Revoke(held);
    Checked(Send(peer.get()), "send");
    EXPECT_EQ(agent.Finish(), after_one ? 1 : -EACCES) << number;
  }
  Checked(Send(other.Accept().get()), "send");
  EXPECT_EQ(bystander.Finish(), 1);
}

TEST_F(OpenUses, NorDoesOneThatWaitsOnAFifoOrAListener) {
  Plant({});
  Checked(mkfifo(At("fifo").c_str(), 0600), "make a FIFO");
  const Fd writer = OpenOutside(At("fifo"), O_RDWR);
  Puppet reader = StartBare();
  Puppet listener(capfenced, "agent");
  Grant("fs:read", {"fifo"});
  const Address address("127.0.0.1", FreshPort());
  capfenced.Mint("agent", "net:bind", {address.Text()});
  reader.Begin(Read, reader.Must(file::Open, At("fifo"), O_RDONLY));
  listener.Begin(Accept, listener.Must(OpenListener, address));
  AwaitCall(reader.pid(), SYS_read);
  AwaitCall(listener.pid(), SYS_accept4);
  capfenced.Act("suspend", "agent");
  Checked(Write(writer.get()), "write");
  const Fd client = ConnectTo(address);
  EXPECT_EQ(reader.Finish(), -EACCES);
  EXPECT_EQ(listener.Finish(), -EACCES);
}

}  // namespace
}  // namespace capfence::test
