// What NFS does differently from a local file system.
#include <sys/mount.h>

#include "base/files.h"
#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

// The guest's kernel serves `folder` on loopback, to itself. No daemon is needed to answer its
// questions if they are answered beforehand.
class OwnNfs {
 public:
  OwnNfs(const std::string& folder, std::string mount_point)
      : mount_point_(std::move(mount_point)) {
    constexpr int kInsecureWithFsidAndNoSubtreeCheck = 0x2402;
    OutputOf({"modprobe", "-a", "nfsd", "nfsv4"});
    Mount("nfsd", "/proc/fs/nfsd", "nfsd");
    Tell("/proc/net/rpc/auth.unix.ip/channel", "nfsd 127.0.0.1 2147483647 test");
    Tell("/proc/net/rpc/nfsd.fh/channel", R"(test 1 \x00000000 2147483647 )" + folder);
    Tell("/proc/net/rpc/nfsd.export/channel",
         fmt::format("test {} 2147483647 {} 0 0 0", folder, kInsecureWithFsidAndNoSubtreeCheck));
    Tell("/proc/fs/nfsd/nfsv4gracetime", "10");
    Tell("/proc/fs/nfsd/versions", "-3 +4");
    const Server listener(SOCK_STREAM, "127.0.0.1", FreshPort());
    Tell("/proc/fs/nfsd/portlist", std::to_string(listener.fd()));
    Tell("/proc/fs/nfsd/threads", "2");
    // It is busy if it has no grace period to end.
    std::ignore = WriteAll(OpenOutside("/proc/fs/nfsd/v4_end_grace", O_WRONLY).get(), "", "Y\n");
    Mount(
        "127.0.0.1:/", mount_point_, "nfs4", 0,
        fmt::format("vers=4.1,addr=127.0.0.1,port={},lookupcache=none", listener.address().port()));
  }
  OwnNfs(const OwnNfs&) = delete;
  OwnNfs& operator=(const OwnNfs&) = delete;
  ~OwnNfs() {
    umount(mount_point_.c_str());
    std::ignore = WriteAll(Fd(open("/proc/fs/nfsd/threads", O_WRONLY)).get(), "", "0\n");
  }

 private:
  static void Tell(const std::string& path, const std::string& line) {
    Checked(WriteAll(OpenOutside(path, O_WRONLY).get(), path, line + "\n"));
  }

  std::string mount_point_;
};

using Nfs = TreeTest;

// NFS opens and truncates in one request to its server, before the hook on opening runs. It also
// keeps an unlinked file that is still open under a new name, which no rule would hide. One case
// covers both, because the server is slow to start.
TEST_F(Nfs, ADeniedOpenTruncatesNothingAndAHiddenFileIsNotUnlinked) {
  const std::array kFlags = {O_RDONLY | O_TRUNC, O_WRONLY | O_TRUNC, O_RDONLY | O_TRUNC | O_CREAT,
                             O_WRONLY | O_TRUNC | O_CREAT};
  Plant({"served/", "mounted/", "in/.env"});
  Mount("none", At("served"), "tmpfs");
  // Each is new to the client, so that it takes the one request.
  for (const std::string name : {"0", "1", "2", "3", "granted", ".env"})
    WriteFile(At("served/" + name), kData);
  const OwnNfs nfs(At("served"), At("mounted"));
  Puppet agent = StartBare();
  Grant("fs:read", {"in", "mounted"}, {"**/.env"});
  for (size_t i = 0; i < kFlags.size(); ++i) {
    const std::string name = fmt::format("mounted/{}", i);
    EXPECT_THAT(agent.Try(file::Touch, At(name), kFlags[i]), ::testing::StartsWith(NoWrite(name)))
        << i;
    EXPECT_EQ(ContentOf(At(fmt::format("served/{}", i))), kData) << i;
  }
  Grant("fs:write", {"in", "mounted"});
  EXPECT_EQ(agent.Try(file::Touch, At("mounted/granted"), kFlags.back()), kAllowed);
  EXPECT_EQ(ContentOf(At("served/granted")), "");

  EXPECT_EQ(agent.Try(file::Remove, At("in/.env")), kAllowed);
  EXPECT_EQ(agent.Try(file::Remove, At("mounted/granted")), kAllowed);
  EXPECT_EQ(agent.Try(file::Remove, At("mounted/.env")), NoRead("mounted/.env"));
  EXPECT_EQ(ContentOf(At("served/.env")), kData);
}

}  // namespace
}  // namespace capfence::test
