#include "tests/guest/kernels/fuse_server.h"

#include <linux/fuse.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "tests/guest/files/tree.h"

namespace capfence::test {
namespace {

// Of protocol 7.40, which the installed headers may predate.
struct InitReply {
  uint32_t major = 7;
  uint32_t minor = 40;
  uint32_t max_readahead = 0;
  uint32_t flags = FUSE_INIT_EXT;
  uint32_t background = 0;
  uint32_t max_write = 4096;
  uint32_t time_granularity = 0;
  uint32_t pages = 0;
  uint32_t flags2 = 1U << (37 - 32);  // FUSE_PASSTHROUGH
  uint32_t max_stack_depth = 1;
  std::array<uint32_t, 6> unused{};
};

struct OpenReply {
  uint64_t handle = 0;
  uint32_t flags = 1U << 7;  // FOPEN_PASSTHROUGH
  int32_t backing_id = 0;
};

struct BackingMap {
  int32_t fd = 0;
  uint32_t flags = 0;
  uint64_t padding = 0;
};

fuse_attr AttributesOf(uint64_t node) {
  const uint32_t type = node == FUSE_ROOT_ID ? S_IFDIR : S_IFREG;
  return {.ino = node, .size = kData.size(), .mode = type | 0777, .nlink = 1};
}

void ServeFuse(int device, int backing_file) {
  constexpr uint64_t kFile = FUSE_ROOT_ID + 1;
  std::vector<char> buffer(size_t{64} << 10);
  int backing_id = 0;
  while (read(device, buffer.data(), buffer.size()) > 0) {
    const auto* request = reinterpret_cast<const fuse_in_header*>(buffer.data());
    const auto reply = [&](auto body, int error = 0) {
      const size_t size = error == 0 ? sizeof(body) : 0;
      fuse_out_header header{static_cast<uint32_t>(sizeof(header) + size), -error, request->unique};
      const std::array<iovec, 2> parts = {{{&header, sizeof(header)}, {&body, size}}};
      std::ignore = writev(device, parts.data(), parts.size());
    };
    if (request->opcode == FUSE_INIT) {
      reply(InitReply{});
      const BackingMap map{backing_file};
      backing_id = ioctl(device, _IOW(FUSE_DEV_IOC_MAGIC, 1, BackingMap), &map);
    } else if (request->opcode == FUSE_LOOKUP) {
      reply(fuse_entry_out{.nodeid = kFile, .entry_valid = 3600, .attr = AttributesOf(kFile)});
    } else if (request->opcode == FUSE_GETATTR) {
      reply(fuse_attr_out{.attr = AttributesOf(request->nodeid)});
    } else if (request->opcode == FUSE_OPEN) {
      reply(OpenReply{.backing_id = backing_id});
    } else if (request->opcode != FUSE_FORGET && request->opcode != FUSE_BATCH_FORGET) {
      reply(0, ENOSYS);  // FUSE_READ and FUSE_WRITE too, so only passthrough can move data.
    }
  }
}

}  // namespace

PassthroughFuse::PassthroughFuse(std::string mount_point, const std::string& backing_file)
    : mount_point_(std::move(mount_point)) {
  const Fd device = OpenOutside("/dev/fuse", O_RDWR);
  const Fd backing = OpenOutside(backing_file, O_RDWR);
  Mount("test", mount_point_, "fuse", 0,
        fmt::format("fd={},rootmode=40000,user_id=0,group_id=0,allow_other", device.get()));
  server_ = Checked(fork(), "fork");
  if (server_ != 0) return;
  ServeFuse(device.get(), backing.get());
  _exit(0);
}

PassthroughFuse::~PassthroughFuse() {
  kill(server_, SIGKILL);
  waitpid(server_, nullptr, 0);
  umount2(mount_point_.c_str(), MNT_DETACH);
}

}  // namespace capfence::test
