#include "controller/host/networks.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <filesystem>
#include <future>

#include "base/files.h"
#include "base/sockets.h"
#include "base/text.h"

namespace capfence {
namespace {

Result<> MountOn(const std::string& path, const std::string& network) {
  if (Fd(open(path.c_str(), O_CREAT | O_RDONLY | O_CLOEXEC, 0400)) &&
      mount(network.c_str(), path.c_str(), nullptr, MS_BIND, nullptr) == 0)
    return {};
  return FailErrno("mount a network namespace on {}", path);
}

Result<uint64_t> MakeOn(const std::string& path) {
  if (unshare(CLONE_NEWNET) != 0) return FailErrno("make a network namespace");
  CF_TRY(BringUpLoopback());
  CF_TRY(MountOn(path, "/proc/thread-self/ns/net"));
  return CurrentNetwork();
}

}  // namespace

std::string Networks::PathOf(SandboxId id) const { return fmt::format("{}/{}", folder_, id); }

Result<uint64_t> Networks::Make(SandboxId id) const {
  CF_TRY(MakeFolder());
  return std::async(std::launch::async, MakeOn, PathOf(id)).get();
}

// A user's launcher opens its file. To open another's gives no right to join it.
Result<> Networks::MakeFolder() const {
  CF_TRY(MakeDirectories(folder_, 0711));
  return chmod(folder_.c_str(), 0711) == 0 ? Result<>() : FailErrno("open up {}", folder_);
}

Result<uint64_t> Networks::Adopt(SandboxId id, int pid, uint32_t uid) const {
  const Fd network(open(fmt::format("/proc/{}/ns/net", pid).c_str(), O_RDONLY | O_CLOEXEC));
  const Fd users(network ? ioctl(network.get(), NS_GET_USERNS) : -1);
  uid_t owner = 0;
  if (!users || ioctl(users.get(), NS_GET_OWNER_UID, &owner) != 0 || owner != uid) {
    return Fail(Code::kBadRequest,
                "a user's private network takes network_of: a process in a network namespace that "
                "they have made");
  }
  uint64_t cookie = 0;
  CF_TRY(
      WithinNetwork(network, [&] { return Result<>().map([&] { cookie = CurrentNetwork(); }); }));
  CF_TRY(MakeFolder());
  CF_TRY(MountOn(PathOf(id), fmt::format("/proc/self/fd/{}", network.get())));
  return cookie;
}

void Networks::Remove(SandboxId id) const {
  umount2(PathOf(id).c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
  unlink(PathOf(id).c_str());
}

void Networks::RemoveUnless(const std::function<bool(uint64_t id)>& is_used) const {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
    const SandboxId id = ParseUnsigned(entry.path().filename().string()).value_or(0);
    if (!is_used(id)) Remove(id);
  }
}

Result<> WithinNetwork(const Fd& network, const std::function<Result<>()>& work) {
  const auto join_and_work = [&]() -> Result<> {
    if (setns(network.get(), CLONE_NEWNET) != 0)
      return FailErrno("join a sandbox's network namespace");
    return work();
  };
  return std::async(std::launch::async, join_and_work).get();
}

}  // namespace capfence
