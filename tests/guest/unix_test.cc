// unix:connect, and the other channels between processes: ptys, /dev/shm and System V IPC.
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>

#include "base/files.h"
#include "tests/guest/harness/fixture.h"
#include "tests/guest/harness/terminal.h"

namespace capfence::test {
namespace {

constexpr std::string_view kNameless = "Unix socket";

// From a path, or from "@name".
struct Name {
  explicit Name(const std::string& text)
      : size(offsetof(sockaddr_un, sun_path) +
             text.copy(address.sun_path, sizeof(address.sun_path) - 1)) {
    if (text.starts_with('@')) address.sun_path[0] = '\0';
  }
  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX};
  socklen_t size;
};

long Serve(int type, const std::string& text) {
  const Name name(text);
  Fd fd(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  if (bind(fd.get(), name.get(), name.size) < 0) return -1;
  return type != SOCK_DGRAM && listen(fd.get(), 8) < 0 ? -1 : fd.Release();
}

long Reach(int type, const std::string& text) {
  const Name name(text);
  Fd fd(socket(AF_UNIX, type | SOCK_CLOEXEC, 0));
  return connect(fd.get(), name.get(), name.size) < 0 ? -1 : fd.Release();
}

long SendToName(int fd, const std::string& text) {
  const Name name(text);
  return sendto(fd, kPayload.data(), kPayload.size(), 0, name.get(), name.size);
}

long AnswerSender(int fd) {
  Name sender("");
  sender.size = sizeof(sender.address);
  char byte = 0;
  if (recvfrom(fd, &byte, 1, 0, reinterpret_cast<sockaddr*>(&sender.address), &sender.size) < 0) {
    return -1;
  }
  return sendto(fd, &byte, 1, 0, sender.get(), sender.size);
}

void ExpectFreeBothWays(Puppet& agent, int one, int other) {
  ASSERT_EQ(agent.Try(Send, one), kAllowed);
  ASSERT_EQ(agent.Try(Read, other), kAllowed);
  ASSERT_EQ(agent.Try(Write, other), kAllowed);
  ASSERT_EQ(agent.Try(Receive, one), kAllowed);
}

struct Kind {
  const char* label;
  int type;
  const char* abstract;  // Null for a path.
};

void PrintTo(const Kind& kind, std::ostream* out) { *out << kind.label; }

class UnixSockets : public GuestTest, public ::testing::WithParamInterface<Kind> {
 protected:
  // The server's end of the connection that is waiting.
  Fd FarEnd(const Fd& server) const {
    return Fd(Checked(type == SOCK_DGRAM ? dup(server.get()) : Accept(server.get()), "accept"));
  }

  const int type = GetParam().type;
  const std::string directory = MakeTemporaryDirectory();
  const std::string name = GetParam().abstract ? GetParam().abstract : directory + "/socket";
  const Verdict not_held = NoCapability("unix:connect", name);
  const Fields writable = {{"read_write", List({directory})}};
};

// The kernel's own choice of a name is also five characters long.
INSTANTIATE_TEST_SUITE_P(Each, UnixSockets,
                         ::testing::Values(Kind{"Path", SOCK_STREAM, nullptr},
                                           Kind{"Abstract", SOCK_STREAM, "@capfence/test"},
                                           Kind{"FiveLetters", SOCK_SEQPACKET, "@fence"},
                                           Kind{"PathDatagram", SOCK_DGRAM, nullptr},
                                           Kind{"AbstractDatagram", SOCK_DGRAM, "@capfence/test"}),
                         ::testing::PrintToStringParamName());

TEST_P(UnixSockets, OneOfTheHostWorksFromTheGrantUntilTheRevoke) {
  const Fd server(Checked(Serve(type, name), "serve"));
  Puppet agent = Start("agent", writable);
  capfenced.Mint("agent", "unix:connect", {name + "2"});
  EXPECT_EQ(agent.Try(Reach, type, name), not_held);
  EXPECT_TRUE(IsQuiet(server.get()));

  const Held capability = capfenced.Mint("agent", "unix:connect", {name});
  const int fd = agent.Must(Reach, type | SOCK_NONBLOCK, name);
  const Fd far_end = FarEnd(server);
  ASSERT_EQ(agent.Try(Send, fd), kAllowed);
  EXPECT_EQ(ReceiveFrom(far_end.get()), kPayload);

  capfenced.Revoke(capability);
  const Verdict revoked = Denied("revoked", capability, name);
  for (const auto use : {Send, Write, Receive, Read}) EXPECT_EQ(agent.Try(use, fd), revoked);
  EXPECT_EQ(agent.Try(Reach, type, name), revoked);
  EXPECT_TRUE(IsQuiet(far_end.get()) && IsQuiet(server.get()));
}

TEST_P(UnixSockets, OnesOwnAreFreeButNotToAnotherSandbox) {
  Puppet agent = Start("agent", writable);
  Puppet stranger = Start("stranger", writable);
  const int server = agent.Must(Serve, type, name);
  EXPECT_EQ(stranger.Try(Reach, type, name), not_held);

  const int client = agent.Must(Reach, type, name);
  agent.Must(SetOption, client, SOL_SOCKET, SO_PASSCRED, 1);
  if (type != SOCK_DGRAM) {
    ExpectFreeBothWays(agent, client, agent.Must(Accept, server));
    return;
  }
  const int unconnected = agent.Must(socket, AF_UNIX, type, 0);
  agent.Must(SetOption, unconnected, SOL_SOCKET, SO_PASSCRED, 1);
  ASSERT_EQ(agent.Try(Send, client), kAllowed);
  ASSERT_EQ(agent.Try(SendToName, unconnected, name), kAllowed);
  for (const int asker : {client, unconnected}) {
    ASSERT_EQ(agent.Try(AnswerSender, server), kAllowed);
    EXPECT_EQ(agent.Try(Receive, asker), kAllowed);
  }
}

TEST_P(UnixSockets, NeitherEndGivesARightWhenItIsPassedIn) {
  const Fd server(Checked(Serve(type, name), "serve"));
  const Fd client(Checked(Reach(type, name), "connect"));
  const Fd far_end = FarEnd(server);
  Checked(Send(client.get()), "send");
  Puppet agent = Start("agent");
  EXPECT_EQ(agent.Try(Send, agent.Pass(client.get())), not_held);

  capfenced.Mint("agent", "unix:connect", {name});
  const int served = agent.Pass(far_end.get());
  for (const auto use : {Receive, Send}) EXPECT_EQ(agent.Try(use, served), Isolated(kNameless));
  if (type != SOCK_DGRAM) {
    const Fd waiting(Checked(Reach(type, name), "connect"));
    EXPECT_EQ(agent.Try(Accept, agent.Pass(server.get())), Isolated(kNameless));
  }
  EXPECT_EQ(ReceiveFrom(far_end.get()), kPayload);
  EXPECT_TRUE(IsQuiet(client.get()) && IsQuiet(far_end.get()));
}

using Unix = GuestTest;

TEST_F(Unix, EachDatagramIsJudgedByItsAddress) {
  const std::string path = MakeTemporaryDirectory() + "/socket";
  Puppet agent = Start("agent");
  const int unconnected = agent.Must(socket, AF_UNIX, SOCK_DGRAM, 0);
  agent.Must(Serve, SOCK_DGRAM, std::string("@capfence/own"));
  const int connected = agent.Must(Reach, SOCK_DGRAM, std::string("@capfence/own"));
  for (const std::string& name : {path, std::string("@capfence/host")}) {
    const Fd server(Checked(Serve(SOCK_DGRAM, name), "serve"));
    for (const int fd : {unconnected, connected}) {
      EXPECT_EQ(agent.Try(SendToName, fd, name), NoCapability("unix:connect", name));
    }
    const Held capability = capfenced.Mint("agent", "unix:connect", {name});
    ASSERT_EQ(agent.Try(SendToName, unconnected, name), kAllowed);
    EXPECT_EQ(ReceiveFrom(server.get()), kPayload);
    capfenced.Revoke(capability);
    EXPECT_EQ(agent.Try(SendToName, unconnected, name), Denied("revoked", capability, name));
    EXPECT_TRUE(IsQuiet(server.get()));
  }
}

TEST_F(Unix, WhatAClosedServerLeftCanBeReadUntilTheRevoke) {
  const std::string path = MakeTemporaryDirectory() + "/socket";
  Fd server(Checked(Serve(SOCK_STREAM, path), "serve"));
  Puppet agent = Start("agent");
  const Held capability = capfenced.Mint("agent", "unix:connect", {path});
  const int fd = agent.Must(Reach, SOCK_STREAM, path);
  Checked(WriteAll(Fd(Checked(Accept(server.get()), "accept")).get(), path, "two"));
  server.Reset();
  Checked(unlink(path.c_str()), "remove " + path);

  EXPECT_EQ(agent.Try(Receive, fd), kAllowed);
  capfenced.Revoke(capability);
  EXPECT_EQ(agent.Try(Receive, fd), Denied("revoked", capability, kNameless));
}

TEST_F(Unix, PairsAreFreeEvenOnceTheKernelHasNamedThem) {
  const Shared<std::array<int, 2>> pair;
  Puppet agent = Start("agent");
  for (const int type : {SOCK_STREAM, SOCK_DGRAM, SOCK_SEQPACKET}) {
    agent.Must(socketpair, AF_UNIX, type, 0, pair->data());
    ExpectFreeBothWays(agent, pair->front(), pair->back());
    for (const int end : *pair.get()) agent.Must(SetOption, end, SOL_SOCKET, SO_PASSCRED, 1);
    ExpectFreeBothWays(agent, pair->front(), pair->back());
  }
}

TEST_F(Unix, AHandedListenerServes) {
  const Fd server(Checked(Serve(SOCK_STREAM, "@capfence/handed"), "serve"));
  capfenced.Create("agent");
  Puppet agent(capfenced, "agent", {.hand_over = {server.get()}});
  const Fd client(Checked(Reach(SOCK_STREAM, "@capfence/handed"), "connect"));
  ASSERT_EQ(agent.Try(Send, agent.Must(Accept, server.get())), kAllowed);
  EXPECT_EQ(ReceiveFrom(client.get()), kPayload);
}

// The owner has no grants, and the stranger has every file.
class Channels : public GuestTest {
 protected:
  void SetUp() override {
    GuestTest::SetUp();
    capfenced.Create("owner");
    capfenced.Create("stranger", {{"read_write", List({"/"})}});
  }

  static long OpenPath(const std::string& path, int flags) {
    return open(path.c_str(), flags | O_NOCTTY, 0666);
  }
};

TEST_F(Channels, APtyBelongsToTheSandboxThatOpenedIt) {
  const auto number_of = [](int master) {
    int number = 0;
    return unlockpt(master) < 0 || ioctl(master, TIOCGPTN, &number) < 0 ? -1 : number;
  };
  Puppet owner(capfenced, "owner");
  Puppet stranger(capfenced, "stranger");
  const int master = owner.Must(posix_openpt, O_RDWR | O_NOCTTY);
  const std::string own = fmt::format("/dev/pts/{}", owner.Must(number_of, master));
  ASSERT_EQ(owner.Try(Write, owner.Must(OpenPath, own, O_RDWR)), kAllowed);
  EXPECT_EQ(owner.Try(Read, master), kAllowed);

  const Terminal hosts;
  for (const std::string& path : {own, hosts.path()}) {
    EXPECT_EQ(stranger.Try(OpenPath, path, O_RDONLY), OffLimits("fs:read", path));
    EXPECT_EQ(stranger.Try(OpenPath, path, O_WRONLY), OffLimits("fs:write", path));
    EXPECT_EQ(stranger.Try([](const std::string& pty) { return chmod(pty.c_str(), 0666); }, path),
              OffLimits("fs:write", path));
  }
  EXPECT_EQ(stranger.Try(Write, stranger.Pass(hosts.slave())), OffLimits("fs:write", hosts.path()));
  EXPECT_EQ(stranger.Try(Write, stranger.Pass(hosts.master())), OffLimits("fs:write", "/dev/ptmx"));
  EXPECT_TRUE(IsQuiet(hosts.master()));

  capfenced.Mint("stranger", "fs:write", {hosts.path()});
  ASSERT_EQ(stranger.Try(Write, stranger.Must(OpenPath, hosts.path(), O_WRONLY)), kAllowed);
  EXPECT_EQ(hosts.ReadUntil(kPayload), kPayload);
}

TEST_F(Channels, AFileInDevShmBelongsToTheSandboxThatMadeIt) {
  const auto remove = [](const std::string& path) { return unlink(path.c_str()); };
  const auto move = [](const std::string& from, const std::string& to) {
    return rename(from.c_str(), to.c_str());
  };
  const std::string own = "/dev/shm/capfence-own";
  const std::string hosts = "/dev/shm/capfence-host";
  WriteFile(hosts, "host");
  Puppet owner(capfenced, "owner");
  Puppet stranger(capfenced, "stranger");
  ASSERT_EQ(owner.Try(Write, owner.Must(OpenPath, own, O_RDWR | O_CREAT | O_EXCL)), kAllowed);
  EXPECT_EQ(owner.Try(Read, owner.Must(OpenPath, own, O_RDONLY)), kAllowed);
  EXPECT_EQ(owner.Try(OpenPath, hosts, O_RDONLY), NoCapability("fs:read", hosts));
  EXPECT_EQ(owner.Try(OpenPath, hosts, O_WRONLY | O_CREAT), NoCapability("fs:write", hosts));
  EXPECT_EQ(owner.Try(move, own, hosts), NoCapability("fs:write", hosts));
  EXPECT_EQ(Checked(ReadFile(hosts)), "host");

  EXPECT_EQ(stranger.Try(OpenPath, own, O_RDONLY), OffLimits("fs:read", own));
  EXPECT_EQ(stranger.Try(OpenPath, own, O_WRONLY | O_CREAT | O_TRUNC), OffLimits("fs:write", own));
  EXPECT_EQ(stranger.Try(move, own, own + "2"), OffLimits("fs:write", own));
  EXPECT_EQ(stranger.Try(remove, own), OffLimits("fs:write", own));
  EXPECT_EQ(Checked(ReadFile(own)), kPayload);
  EXPECT_EQ(owner.Try(remove, own), kAllowed);
  EXPECT_EQ(stranger.Try(remove, hosts), kAllowed);
}

struct SystemV {
  const char* label;
  long (*get)(key_t key, int flags);
  long (*put)(int id);   // Leaves a 1.
  long (*take)(int id);  // Gives it back.
  long (*remove)(int id);
};

struct Message {
  long type = 1;
  char byte = 1;
};

char* Attach(int id) {
  void* memory = shmat(id, nullptr, 0);
  return memory == MAP_FAILED ? nullptr : static_cast<char*>(memory);
}

const auto kSystemV = std::to_array<SystemV>({
    {"shm", [](key_t key, int flags) -> long { return shmget(key, 1, flags); },
     [](int id) -> long {
       char* memory = Attach(id);
       return memory != nullptr ? ++*memory : -1;
     },
     [](int id) -> long {
       const char* memory = Attach(id);
       return memory != nullptr ? *memory : -1;
     },
     [](int id) -> long { return shmctl(id, IPC_RMID, nullptr); }},
    {"sem", [](key_t key, int flags) -> long { return semget(key, 1, flags); },
     [](int id) -> long {
       sembuf raise{.sem_op = 1};
       return semop(id, &raise, 1);
     },
     [](int id) -> long { return semctl(id, 0, GETVAL); },
     [](int id) -> long { return semctl(id, 0, IPC_RMID); }},
    {"msg", [](key_t key, int flags) -> long { return msgget(key, flags); },
     [](int id) -> long {
       const Message message;
       return msgsnd(id, &message, 1, IPC_NOWAIT);
     },
     [](int id) -> long {
       Message message;
       return msgrcv(id, &message, 1, 0, IPC_NOWAIT);
     },
     [](int id) -> long { return msgctl(id, IPC_RMID, nullptr); }},
});

TEST_F(Channels, ASystemVObjectBelongsToTheSandboxThatMadeIt) {
  constexpr key_t kKey = 0x63617066;
  constexpr int kCreate = IPC_CREAT | IPC_EXCL | 0666;
  Puppet owner(capfenced, "owner");
  Puppet sibling(capfenced, "owner");
  Puppet stranger(capfenced, "stranger");
  for (const SystemV& kind : kSystemV) {
    SCOPED_TRACE(kind.label);
    const auto expect_refusals = [&](key_t key, int id) {
      const Verdict refused = Isolated(fmt::format("System V object {}", id));
      EXPECT_EQ(stranger.Try(kind.get, key, 0), SeenAs(EACCES, refused));
      EXPECT_EQ(stranger.Try(kind.put, id), SeenAs(EACCES, refused));
      EXPECT_EQ(stranger.Try(kind.take, id), SeenAs(EACCES, refused));
      EXPECT_EQ(stranger.Try(kind.remove, id), refused);
    };
    const int own = owner.Must(kind.get, kKey, kCreate);
    EXPECT_EQ(owner.Try(kind.put, own), kAllowed);
    expect_refusals(kKey, own);
    EXPECT_EQ(sibling.Call(kind.get, kKey, 0), own);
    EXPECT_EQ(sibling.Call(kind.take, own), 1);
    EXPECT_EQ(sibling.Try(kind.remove, own), kAllowed);

    const int hosts = Checked(kind.get(kKey, kCreate), "make an object");
    expect_refusals(kKey, hosts);
    EXPECT_EQ(kind.remove(hosts), 0);
  }
}

}  // namespace
}  // namespace capfence::test
