// Files that are already open: revocation, moves beneath them, and those that a launcher hands
// over.
#include <dirent.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>

#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

template <int kProtection, int kFlags>
long Map(int fd) {
  void* memory = mmap(nullptr, 1, kProtection, kFlags, fd, 0);
  return memory == MAP_FAILED ? -1 : munmap(memory, 1);
}

Fd FilledMemfd() {
  Fd memory(memfd_create("bytes", 0));
  file::WriteByte(memory.get());
  return memory;
}

long Splice(int fd, bool into) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return -1;
  const Fd out(ends[0]);
  const Fd in(ends[1]);
  off_t offset = 0;
  if (!into) return splice(fd, &offset, in.get(), nullptr, 1, 0);
  return Write(in.get()) < 0 ? -1 : splice(out.get(), nullptr, fd, &offset, 1, 0);
}

long ListEntries(int fd) {
  std::array<char, 1024> entries{};
  return getdents64(fd, entries.data(), entries.size());
}

long GetFlags(int fd) {
  int flags = 0;
  return ioctl(fd, FS_IOC_GETFLAGS, &flags);
}

long SetFlags(int fd) {
  int flags = 0;
  ioctl(fd, FS_IOC_GETFLAGS, &flags);
  flags ^= FS_NODUMP_FL;
  return ioctl(fd, FS_IOC_SETFLAGS, &flags);
}

long CopyRange(int from, int to) {
  off_t source = 0;
  off_t target = 0;
  return copy_file_range(from, &source, to, &target, 1, 0);
}

struct Use {
  const char* name;
  long (*call)(int fd);
};

constexpr auto kReadUses = std::to_array<Use>({
    {"pread", file::ReadByte},
    {"read", Read},
    {"sendfile", [](int fd) -> long { return sendfile(FilledMemfd().get(), fd, nullptr, 1); }},
    {"splice", [](int fd) { return Splice(fd, false); }},
    {"mmap", Map<PROT_READ, MAP_PRIVATE>},
    {"ioctl", GetFlags},
});

constexpr auto kWriteUses = std::to_array<Use>({
    {"pwrite", file::WriteByte},
    {"write", Write},
    {"sendfile", [](int fd) -> long { return sendfile(fd, FilledMemfd().get(), nullptr, 1); }},
    {"splice", [](int fd) { return Splice(fd, true); }},
    {"ftruncate", [](int fd) -> long { return ftruncate(fd, lseek(fd, 0, SEEK_END) + 1); }},
    {"fallocate", [](int fd) -> long { return fallocate(fd, 0, lseek(fd, 0, SEEK_END), 1); }},
    {"fchmod", [](int fd) -> long { return fchmod(fd, 0600); }},
    {"fchown", [](int fd) -> long { return fchown(fd, 1, 1); }},
    {"mmap", Map<PROT_WRITE, MAP_SHARED>},
    {"mmap to protect later", Map<PROT_READ, MAP_SHARED>},
    {"ioctl", SetFlags},
});

void Expect(Puppet& agent, std::span<const Use> uses, int fd, const Verdict& verdict) {
  for (const Use& use : uses) EXPECT_EQ(agent.Try(use.call, fd), verdict) << use.name;
}

class OpenFiles : public EachGroundTest {};
CF_ON_EACH_GROUND(OpenFiles);

TEST_P(OpenFiles, RevocationReachesEveryUse) {
  Plant({"in/file", "in/other"});
  Puppet agent = StartBare();
  const Held reading = Grant("fs:read", {"in"});
  const Held writing = Grant("fs:write", {"in"});
  const std::string path = At("in/file");
  const int early = agent.Must(file::Open, path, O_RDONLY);  // On an overlay, before the copy-up.
  const int fd = agent.Must(file::Open, path, O_RDWR);
  const int other = agent.Must(file::Open, At("in/other"), O_RDWR);
  const int directory = agent.Must(file::Open, At("in"), O_RDONLY);
  Expect(agent, kReadUses, early, kAllowed);
  Expect(agent, kWriteUses, fd, kAllowed);
  EXPECT_EQ(agent.Try(CopyRange, other, fd), kAllowed);
  EXPECT_EQ(agent.Try(ListEntries, directory), kAllowed);
  WriteFile(path, kData);
  Checked(chown(path.c_str(), 0, 0) | chmod(path.c_str(), 0644), "restore a file");
  const std::string before = Snapshot();

  capfenced.Revoke(writing);
  Expect(agent, kWriteUses, fd, Denied("revoked", writing, path));
  EXPECT_EQ(agent.Try(CopyRange, other, fd), Denied("revoked", writing, path));
  EXPECT_EQ(agent.Try(file::ReadByte, fd), kAllowed);

  Grant("fs:write", {"in/other"});
  capfenced.Revoke(reading);
  Expect(agent, kReadUses, early, Denied("revoked", reading, path));
  EXPECT_EQ(agent.Try(CopyRange, early, other), Denied("revoked", reading, path));
  EXPECT_EQ(agent.Try(ListEntries, directory), Denied("revoked", reading, At("in")));
  EXPECT_EQ(Snapshot(), before);
}

TEST_P(OpenFiles, AreJudgedByTheirCurrentOrLastPlace) {
  Plant({"in/granted/sub/file", "in/granted/gone", "in/elsewhere/gone"});
  Puppet agent = StartBare();
  const Held reading = Grant("fs:read", {"in/granted"});
  const int fd = agent.Must(file::Open, At("in/granted/sub/file"), O_RDONLY);
  EXPECT_EQ(agent.Try(file::ReadByte, fd), kAllowed);
  Checked(file::Rename(At("in/granted/sub"), At("in/elsewhere/sub")), "rename");
  EXPECT_EQ(agent.Try(file::ReadByte, fd), NoRead("in/elsewhere/sub/file"));
  Checked(file::Rename(At("in/elsewhere/sub/file"), At("in/granted/back")), "rename");
  EXPECT_EQ(agent.Try(file::ReadByte, fd), kAllowed);

  const int foreign = agent.Pass(OpenOutside(At("in/elsewhere/gone"), O_RDONLY).get());
  Checked(file::Remove(At("in/elsewhere/gone")), "unlink");
  EXPECT_EQ(agent.Try(file::ReadByte, foreign), NoRead("in/elsewhere/gone"));
  const int gone = agent.Must(file::Open, At("in/granted/gone"), O_RDONLY);
  Checked(file::Remove(At("in/granted/gone")), "unlink");
  Checked(file::Rename(At("in/elsewhere/sub"), At("in/granted/gone")), "rename");
  WriteFile(At("in/replacement"), "");
  Checked(file::Rename(At("in/replacement"), At("in/granted/back")), "rename");
  EXPECT_EQ(agent.Try(file::ReadByte, gone), kAllowed);
  EXPECT_EQ(agent.Try(file::ReadByte, fd), kAllowed);
  capfenced.Revoke(reading);
  EXPECT_EQ(agent.Try(file::ReadByte, gone), Denied("revoked", reading, At("in/granted/gone")));
  EXPECT_EQ(agent.Try(file::ReadByte, fd), Denied("revoked", reading, At("in/granted/back")));
}

class Copies : public EachGroundTest {};
CF_ON_EACH_GROUND(Copies);

long WriteInAChild(int fd) {
  const pid_t child = fork();
  if (child == 0) _exit(file::WriteByte(fd) < 0 ? errno : 0);
  int status = 0;
  if (waitpid(child, &status, 0) < 0) return -1;
  errno = WEXITSTATUS(status);
  return status == 0 ? 0 : -1;
}

TEST_P(Copies, AreJudgedByTheirUser) {
  Plant({"in/file"});
  const std::string path = At("in/file");
  Puppet agent = StartBare();
  Puppet delegate = StartBare("delegate");
  Puppet stranger = StartBare("stranger");
  const Held writing = Grant("fs:write", {"in"});
  const Held delegated = capfenced.Delegate(writing, "delegate");
  const Held reading = Grant("fs:read", {"in"});
  const Held delegated_reading = capfenced.Delegate(reading, "delegate");
  const int fd = agent.Must(file::Open, path, O_RDWR);
  const int duplicate = agent.Must(dup, fd);
  const Fd handle(Checked(syscall(SYS_pidfd_open, agent.pid(), 0), "open a pidfd"));
  const Fd same(Checked(syscall(SYS_pidfd_getfd, handle.get(), fd, 0), "copy a descriptor"));
  const int passed = delegate.Pass(same.get());
  EXPECT_EQ(agent.Try(file::WriteByte, duplicate), kAllowed);
  EXPECT_EQ(agent.Try(WriteInAChild, fd), kAllowed);
  EXPECT_EQ(delegate.Try(file::WriteByte, passed), kAllowed);
  WriteFile(path, kData);
  EXPECT_EQ(stranger.Try(file::WriteByte, stranger.Pass(same.get())), NoWrite("in/file"));

  capfenced.Revoke(writing);
  Expect(agent, kWriteUses, duplicate, Denied("revoked", writing, path));
  EXPECT_EQ(agent.Try(WriteInAChild, fd), Denied("revoked", writing, path));
  Expect(delegate, kWriteUses, passed, Denied("revoked", delegated, path));
  capfenced.Revoke(reading);
  Expect(agent, kReadUses, duplicate, Denied("revoked", reading, path));
  Expect(delegate, kReadUses, passed, Denied("revoked", delegated_reading, path));
  EXPECT_EQ(ContentOf(path), kData);
  EXPECT_EQ(file::WriteByte(same.get()), 1);
}

class HandedOver : public EachGroundTest {
 protected:
  // The puppet gets the file as its standard error.
  Puppet StartWithStream(const Fd& stream) {
    static int source;
    source = stream.get();
    return StartBare("agent", {{source}, [] { dup2(source, STDERR_FILENO); }});
  }

  const std::string standard_error = "/dev/stderr";
};
CF_ON_EACH_GROUND(HandedOver);

TEST_P(HandedOver, BelongsToTheOpenFileAndTheSandbox) {
  Plant({"out/log", "out/other"});
  const Fd log = OpenOutside(At("out/log"), O_RDWR);
  Puppet agent = StartBare("agent", {{log.get()}});
  Puppet stranger = StartBare("stranger");
  const int duplicate = agent.Must(dup, log.get());
  EXPECT_EQ(agent.Try(file::ReadByte, log.get()), kAllowed);
  EXPECT_EQ(agent.Try(WriteInAChild, duplicate), kAllowed);
  EXPECT_EQ(agent.Try(ftruncate, log.get(), 1), kAllowed);
  const std::string before = Snapshot();

  EXPECT_EQ(agent.Try(fchmod, log.get(), 0666), NoWrite("out/log"));
  EXPECT_EQ(stranger.Try(Write, stranger.Pass(log.get())), NoWrite("out/log"));
  const int second_opening = agent.Pass(OpenOutside(At("out/log"), O_RDWR).get());
  EXPECT_EQ(agent.Try(Write, second_opening), NoWrite("out/log"));
  const int other = agent.Pass(OpenOutside(At("out/other"), O_RDWR).get());
  for (const int number : {log.get(), STDOUT_FILENO}) {
    agent.Must(dup2, other, number);
    EXPECT_EQ(agent.Try(Write, number), NoWrite("out/other"));
  }
  EXPECT_EQ(agent.Try(file::Touch, std::string("/dev/stdout"), O_WRONLY), NoWrite("out/other"));
  EXPECT_EQ(agent.Try(file::ReadByte, duplicate), kAllowed);
  EXPECT_EQ(Snapshot(), before);
}

TEST_P(HandedOver, AnOutputStreamReopensOnlyForWriting) {
  Plant({"out/log"});
  Puppet agent = StartWithStream(OpenOutside(At("out/log"), O_WRONLY));
  const int fd = agent.Must(file::Open, standard_error, O_WRONLY | O_CREAT | O_TRUNC);
  EXPECT_EQ(agent.Try(Write, fd), kAllowed);
  for (const int flags : {O_RDONLY, O_RDWR, O_ACCMODE}) {
    EXPECT_EQ(agent.Try(file::Touch, standard_error, flags), NoRead("out/log"));
  }
  EXPECT_EQ(agent.Try(file::Touch, At("out/log"), O_WRONLY | O_TRUNC), NoWrite("out/log"));
  EXPECT_EQ(agent.Try(file::Truncate, At("out/log")), NoWrite("out/log"));
  EXPECT_EQ(agent.Try(file::Remove, At("out/log")), NoWrite("out/log"));
  EXPECT_EQ(ContentOf(At("out/log")), kPayload);
}

TEST_P(HandedOver, AnInputStreamReopensOnlyForReading) {
  Plant({"out/input"});
  Puppet agent = StartWithStream(OpenOutside(At("out/input"), O_RDONLY));
  const std::string before = Snapshot();
  EXPECT_EQ(agent.Try(file::Fetch, standard_error), kAllowed);
  EXPECT_EQ(agent.Try(file::Touch, standard_error, O_WRONLY), NoWrite("out/input"));
  // What asks for more than the stream gives is judged by its place alone, and reading comes first.
  for (const int flags : {O_RDWR, O_RDONLY | O_TRUNC}) {
    EXPECT_EQ(agent.Try(file::Touch, standard_error, flags), NoRead("out/input"));
  }
  EXPECT_EQ(agent.Try(file::Truncate, standard_error), NoWrite("out/input"));
  EXPECT_EQ(agent.Try(SetFlags, STDERR_FILENO), NoWrite("out/input"));
  EXPECT_EQ(agent.Try(file::Run, standard_error), NoCapability("fs:exec", At("out/input")));
  EXPECT_EQ(agent.Try(file::Fetch, At("out/input")), NoRead("out/input"));
  EXPECT_EQ(Snapshot(), before);
}

TEST_P(HandedOver, ADirectoryGivesNothingBeneathIt) {
  Plant({"out/file"});
  Puppet agent = StartWithStream(OpenOutside(At("out"), O_RDONLY));
  EXPECT_EQ(agent.Try(ListEntries, STDERR_FILENO), kAllowed);
  EXPECT_EQ(agent.Try(file::Fetch, standard_error + "/file"), NoRead("out/file"));
  EXPECT_EQ(agent.Try(file::Create, standard_error + "/new"), NoWrite("out/new"));
}

}  // namespace
}  // namespace capfence::test
