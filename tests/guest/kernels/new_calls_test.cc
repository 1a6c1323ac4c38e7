// What later kernels add. A suite that is named for a kernel runs on that one and those after it.
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

#include "base/files.h"
#include "tests/guest/files/tree.h"
#include "tests/guest/kernels/fuse_server.h"

namespace capfence::test {
namespace {

using Path = const std::string&;

class NewCalls : public TreeTest {};
class SinceLinux612 : public TreeTest {};
class SinceLinux618 : public TreeTest {};
class SinceLinux73 : public TreeTest {};

long Delegate(int fd, uint16_t type) {
  constexpr int kSetDelegation = 1040;
  const struct {
    uint32_t flags;
    uint16_t type;
    uint16_t padding;
  } request{0, type, 0};
  return fcntl(fd, kSetDelegation, &request);
}

TEST_F(NewCalls, ThoseThatThisBuildHasNotReviewedAreAbsent) {
  Puppet agent = StartBare();
  const auto call = [](int number) { return syscall(number, 0, 0, 0, 0, 0, 0); };
  EXPECT_EQ(agent.Try(call, SYS_getpid), kAllowed);
  for (const int number : {337, 423, 473, 511, 1000}) {
    EXPECT_EQ(agent.Try(call, number), Unrecorded(ENOSYS)) << number;
  }
}

TEST_F(SinceLinux612, APassthroughFileIsJudgedByItsOwnPathAlone) {
  Plant({"in/", "out/backing"});
  const PassthroughFuse fuse(At("in"), At("out/backing"));
  Puppet agent = StartBare();
  const std::string path = At("in/file");
  EXPECT_EQ(agent.Try(file::Fetch, path), NoRead("in/file"));
  const Held reading = Grant("fs:read", {"in"});
  const Held writing = Grant("fs:write", {"in"});
  EXPECT_EQ(agent.Try(file::Fetch, path), kAllowed);
  const int fd = agent.Must(file::Open, path, O_RDWR);
  const auto map = [](int opened) -> long {
    const void* memory = mmap(nullptr, 1, PROT_READ, MAP_SHARED, opened, 0);
    return memory != MAP_FAILED ? *static_cast<const char*>(memory) : -1;
  };
  EXPECT_EQ(agent.Must(map, fd), kData[0]);
  EXPECT_EQ(agent.Try(file::WriteByte, fd), kAllowed);
  EXPECT_NE(ContentOf(At("out/backing")), kData);
  EXPECT_EQ(agent.Try(file::Fetch, At("out/backing")), NoRead("out/backing"));

  capfenced.Revoke(writing);
  EXPECT_EQ(agent.Try(file::WriteByte, fd), Denied("revoked", writing, path));
  capfenced.Revoke(reading);
  EXPECT_EQ(agent.Try(file::ReadByte, fd), Denied("revoked", reading, path));
}

TEST_F(SinceLinux618, FileSetattrIsAbsentAndItsIoctlIsJudged) {
  const auto set_by_path = [](Path path, uint64_t flags) {
    const std::array<uint64_t, 3> attributes = {flags};
    return syscall(469, AT_FDCWD, path.c_str(), &attributes, sizeof(attributes), 0);
  };
  const auto set_by_ioctl = [](int fd) {
    const int flags = FS_NODUMP_FL;
    return ioctl(fd, FS_IOC_SETFLAGS, &flags);
  };
  Plant({"in/file"});
  Checked(set_by_path(At("in/file"), FS_XFLAG_NOATIME), "call file_setattr outside");
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  const int fd = agent.Must(file::Open, At("in/file"), O_RDONLY);
  EXPECT_EQ(agent.Try(set_by_path, At("in/file"), FS_XFLAG_NODUMP), Unrecorded(ENOSYS));
  EXPECT_EQ(agent.Try(set_by_ioctl, fd), NoWrite("in/file"));
  Grant("fs:write", {"in"});
  EXPECT_EQ(agent.Try(set_by_ioctl, fd), kAllowed);
}

TEST_F(SinceLinux618, AttributesNeedWriteByTheNewCallsToo) {
  const auto set = [](Path path) {
    const std::array<uint64_t, 2> value = {reinterpret_cast<uintptr_t>("x"), 1};
    return syscall(463, AT_FDCWD, path.c_str(), 0, "user.name", &value, sizeof(value));
  };
  const auto remove = [](Path path) {
    return syscall(466, AT_FDCWD, path.c_str(), 0, "user.name");
  };
  Plant({"out/file"});
  Checked(set(At("out/file")), "call setxattrat outside");
  Puppet agent = StartBare();
  EXPECT_EQ(agent.Try(set, At("out/file")), NoCapability("fs:write", At("out/file")));
  EXPECT_EQ(agent.Try(remove, At("out/file")), NoCapability("fs:write", At("out/file")));
  Grant("fs:write", {"out"});
  EXPECT_EQ(agent.Try(set, At("out/file")), kAllowed);
  EXPECT_EQ(agent.Try(remove, At("out/file")), kAllowed);
}

TEST_F(SinceLinux618, AskingWhetherAProgramMayRunNeedsExec) {
  const auto ask = [](Path path) {
    constexpr int kExecveCheck = 0x10000;
    const std::array<const char*, 2> words = {"program"};
    return syscall(SYS_execveat, AT_FDCWD, path.c_str(), &words, nullptr, kExecveCheck);
  };
  Plant({"in/program"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  EXPECT_EQ(agent.Try(ask, At("in/program")), NoCapability("fs:exec", At("in/program")));
  Grant("fs:exec", {"in"});
  EXPECT_EQ(agent.Try(ask, At("in/program")), kAllowed);
}

TEST_F(SinceLinux618, ACoreDumpReachesTheHostsSocketAndTheSandboxDoesNot) {
  const auto crash = [] {
    const pid_t child = fork();
    if (child == 0) std::abort();
    return child;
  };
  const auto call = [](Path path) { return ConnectPath(socket(AF_UNIX, SOCK_STREAM, 0), path); };
  Plant({"out/"});
  Puppet agent = StartBare();
  sockaddr_un address{AF_UNIX};
  At("out/core").copy(address.sun_path, sizeof(address.sun_path) - 1);
  const Fd collector(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  Checked(bind(collector.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)), "bind");
  Checked(listen(collector.get(), 1), "listen");
  const std::string setting = "/proc/sys/kernel/core_pattern";
  const std::string before = Checked(ReadFile(setting));
  WriteFile(setting, "@" + At("out/core"));
  EXPECT_EQ(agent.Try(crash), kAllowed);
  AwaitReadable(collector.get(), "the core dump");
  WriteFile(setting, before);
  EXPECT_THAT(ReceiveFrom(Fd(Checked(Accept(collector.get()), "accept")).get()),
              ::testing::StartsWith("\177ELF"));
  EXPECT_EQ(agent.Try(call, At("out/core")), NoCapability("unix:connect", At("out/core")));
}

TEST_F(SinceLinux73, NoDelegationHoldsUpADirectory) {
  Plant({"in/"});
  const Fd outside = OpenOutside(At("in"), O_RDONLY);
  Checked(Delegate(outside.get(), F_RDLCK), "take a delegation outside");
  Checked(Delegate(outside.get(), F_UNLCK), "give it back");
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  const int fd = agent.Must(file::Open, At("in"), O_RDONLY);
  EXPECT_EQ(agent.Try(Delegate, fd, F_RDLCK), Isolated("F_SETDELEG"));
  EXPECT_THAT(Checked(ReadFile("/proc/locks")), Not(HasSubstr("DELEG")));
}

TEST_F(SinceLinux73, ReopeningADescriptorWithAnEmptyPathIsJudged) {
  const auto reopen = [](int fd) {
    constexpr int kEmptyPath = 1 << 26;
    return openat(fd, "", O_RDONLY | kEmptyPath);
  };
  Plant({"in/file", "out/file"});
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  EXPECT_EQ(agent.Try(reopen, agent.Must(file::Open, At("in/file"), O_PATH)), kAllowed);
  EXPECT_EQ(agent.Try(reopen, agent.Must(file::Open, At("out/file"), O_PATH)), NoRead("out/file"));
}

}  // namespace
}  // namespace capfence::test
