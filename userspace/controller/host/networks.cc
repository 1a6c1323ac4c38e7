#include "controller/host/networks.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include <filesystem>
#include <future>

#include "base/files.h"
#include "base/sockets.h"
#include "base/text.h"

namespace capfence {
namespace {

Result<uint64_t> MakeOn(const std::string& path) {
  if (unshare(CLONE_NEWNET) != 0) return FailErrno("make a network namespace");
  const Fd any(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq loopback{.ifr_ifrn = {"lo"}, .ifr_ifru = {.ifru_flags = IFF_UP}};
  if (ioctl(any.get(), SIOCSIFFLAGS, &loopback) != 0)
    return FailErrno("bring up a private loopback");
  if (!Fd(open(path.c_str(), O_CREAT | O_RDONLY | O_CLOEXEC, 0400)) ||
      mount("/proc/thread-self/ns/net", path.c_str(), nullptr, MS_BIND, nullptr) != 0) {
    return FailErrno("mount a network namespace on {}", path);
  }
  return NetworkOf(any.get());
}

}  // namespace

std::string Networks::PathOf(SandboxId id) const { return fmt::format("{}/{}", folder_, id); }

Result<uint64_t> Networks::Make(SandboxId id) const {
  CF_TRY(MakeDirectories(folder_, 0700));
  return std::async(std::launch::async, MakeOn, PathOf(id)).get();
}

void Networks::Remove(SandboxId id) const {
  umount2(PathOf(id).c_str(), MNT_DETACH | UMOUNT_NOFOLLOW);
  unlink(PathOf(id).c_str());
}

void Networks::RemoveUnused(const Graph& graph) const {
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
    const SandboxId id = ParseUnsigned(entry.path().filename().string()).value_or(0);
    if (graph.LiveSandbox(id) == nullptr) Remove(id);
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
