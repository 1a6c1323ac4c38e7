// Calls on open files that few programs make: native AIO, dnotify, cloning and other ioctls.
#include <linux/aio_abi.h>
#include <linux/btrfs.h>
#include <linux/fs.h>
#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <array>

#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

// Reads or writes the first byte. Fails as the submission did, or with EIO if the transfer did.
long TransferByAio(int fd, int operation) {
  aio_context_t context = 0;
  if (syscall(SYS_io_setup, 1, &context) != 0) return -1;
  char byte = 'D';
  iocb request{.aio_lio_opcode = static_cast<uint16_t>(operation),
               .aio_fildes = static_cast<uint32_t>(fd),
               .aio_buf = reinterpret_cast<uintptr_t>(&byte),
               .aio_nbytes = 1};
  iocb* requests = &request;
  if (syscall(SYS_io_submit, context, 1, &requests) != 1) return -1;
  io_event event{};
  if (syscall(SYS_io_getevents, context, 1, 1, &event, nullptr) != 1) return -1;
  errno = EIO;
  return event.res == 1 ? 0 : -1;
}

long Clone(int from, int to) { return ioctl(to, FICLONE, from); }

// The kernel reports a failure for the target in its status, and not in errno.
long Deduplicate(int from, int to) {
  alignas(file_dedupe_range)
      std::array<char, sizeof(file_dedupe_range) + sizeof(file_dedupe_range_info)>
          bytes{};
  auto* range = reinterpret_cast<file_dedupe_range*>(bytes.data());
  range->src_length = kData.size();
  range->dest_count = 1;
  range->info[0].dest_fd = to;
  if (ioctl(from, FIDEDUPERANGE, range) != 0) return -1;
  errno = -range->info[0].status;
  return range->info[0].status == FILE_DEDUPE_RANGE_SAME ? 0 : -1;
}

long MakeSubvolume(int parent) {
  btrfs_ioctl_vol_args arguments{.name = "volume"};
  return ioctl(parent, BTRFS_IOC_SUBVOL_CREATE, &arguments);
}

using RareCalls = TreeTest;

TEST_F(RareCalls, NativeAioIsJudgedAtEachSubmission) {
  Plant({"in/file"});
  const std::string path = At("in/file");
  Puppet agent = StartBare();
  const Held reading = Grant("fs:read", {"in"});
  const Held writing = Grant("fs:write", {"in"});
  const int fd = agent.Must(file::Open, path, O_RDWR);
  EXPECT_EQ(agent.Try(TransferByAio, fd, IOCB_CMD_PWRITE), kAllowed);
  EXPECT_EQ(ContentOf(path), "Data\n");
  WriteFile(path, kData);

  capfenced.Revoke(writing);
  EXPECT_EQ(agent.Try(TransferByAio, fd, IOCB_CMD_PWRITE), Denied("revoked", writing, path));
  EXPECT_EQ(ContentOf(path), kData);
  EXPECT_EQ(agent.Try(TransferByAio, fd, IOCB_CMD_PREAD), kAllowed);
  capfenced.Revoke(reading);
  EXPECT_EQ(agent.Try(TransferByAio, fd, IOCB_CMD_PREAD), Denied("revoked", reading, path));
}

TEST_F(RareCalls, DnotifyNeedsRead) {
  Plant({});
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  const auto watch = [](int fd) { return fcntl(fd, F_NOTIFY, DN_CREATE); };
  EXPECT_EQ(agent.Try(watch, agent.Must(file::Open, At("in"), O_RDONLY)), kAllowed);
  EXPECT_EQ(agent.Try(watch, agent.Pass(OpenOutside(At("out"), O_RDONLY).get())), NoRead("out"));
}

TEST_F(RareCalls, AnIoctlOnADeviceNeedsWrite) {
  Plant({});
  const std::string device = At("in/random");
  Checked(mknod(device.c_str(), S_IFCHR | 0600, makedev(1, 8)), "make a node");
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  const int fd = agent.Must(file::Open, device, O_RDONLY);
  const auto count_entropy = [](int random) {
    int bits = 0;
    return ioctl(random, RNDGETENTCNT, &bits);
  };
  EXPECT_EQ(agent.Try(count_entropy, fd), NoWrite("in/random"));
  const Held writing = Grant("fs:write", {"in"});
  EXPECT_EQ(agent.Try(count_entropy, fd), kAllowed);
  capfenced.Revoke(writing);
  EXPECT_EQ(agent.Try(count_entropy, fd), Denied("revoked", writing, device));
}

class Btrfs : public TreeTest {
 protected:
  Btrfs() : TreeTest(Ground::kBtrfs) {}
};

TEST_F(Btrfs, CloningAndDeduplicatingNeedBothEnds) {
  Plant({"in/source", "in/target"});
  const std::string source = At("in/source");
  const std::string target = At("in/target");
  Puppet agent = StartBare();
  const Held reading = Grant("fs:read", {"in/source"});
  const Held writing = Grant("fs:write", {"in/target"});
  const int from = agent.Must(file::Open, source, O_RDONLY);
  const int to = agent.Must(file::Open, target, O_WRONLY);
  EXPECT_EQ(agent.Try(Clone, from, to), kAllowed);
  // Deduplication is an ioctl on the source, so it needs fs:write there too.
  EXPECT_EQ(agent.Try(Deduplicate, from, to), NoWrite("in/source"));
  Grant("fs:write", {"in/source"});
  EXPECT_EQ(agent.Try(Deduplicate, from, to), kAllowed);

  capfenced.Revoke(writing);
  EXPECT_EQ(agent.Try(Clone, from, to), Denied("revoked", writing, target));
  EXPECT_EQ(agent.Try(Deduplicate, from, to), Denied("revoked", writing, target));
  Grant("fs:write", {"in/target"});
  capfenced.Revoke(reading);
  EXPECT_EQ(agent.Try(Clone, from, to), Denied("revoked", reading, source));
  EXPECT_EQ(agent.Try(Deduplicate, from, to), Denied("revoked", reading, source));
}

TEST_F(Btrfs, ItsOwnIoctlsAreRefusedWhateverIsGranted) {
  Plant({});
  Puppet agent = StartBare();
  Grant("fs:read", {"in"});
  Grant("fs:write", {"in"});
  const int folder = agent.Must(file::Open, At("in"), O_RDONLY);
  const auto get_flags = [](int fd) {
    int flags = 0;
    return ioctl(fd, FS_IOC_GETFLAGS, &flags);
  };
  EXPECT_EQ(agent.Try(get_flags, folder), kAllowed);
  EXPECT_EQ(agent.Try(MakeSubvolume, folder),
            Isolated(fmt::format("ioctl {:#x}", BTRFS_IOC_SUBVOL_CREATE)));
  // The same request succeeds outside, so the sandbox's left no subvolume of that name.
  EXPECT_EQ(MakeSubvolume(OpenOutside(At("in"), O_RDONLY).get()), 0);
}

}  // namespace
}  // namespace capfence::test
