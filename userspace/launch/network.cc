#include "launch/network.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "base/fd.h"
#include "base/files.h"
#include "base/sockets.h"

namespace capfence::launch {
namespace {

Result<> MakeNamespaces() {
  const uid_t uid = geteuid();
  const gid_t gid = getegid();
  if (unshare(CLONE_NEWUSER | CLONE_NEWNET) != 0) return FailErrno("make a user namespace");
  for (const auto& [name, text] : {std::pair<std::string, std::string>("setgroups", "deny"),
                                   {"uid_map", fmt::format("{0} {0} 1", uid)},
                                   {"gid_map", fmt::format("{0} {0} 1", gid)}}) {
    const Fd file(open(("/proc/self/" + name).c_str(), O_WRONLY | O_CLOEXEC));
    if (!file) return FailErrno("open {}", name);
    CF_TRY(WriteAll(file.get(), name, text));
  }
  return BringUpLoopback();
}

}  // namespace

Result<> WithOwnNetwork(const std::function<Result<>(int pid)>& work) {
  constexpr std::string_view kMade = "made";
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return FailErrno("make a socket pair");
  Fd ours(ends[0]);
  Fd theirs(ends[1]);
  const pid_t child = fork();
  if (child < 0) return FailErrno("fork");
  if (child == 0) {
    ours.Reset();
    const Result<> made = MakeNamespaces();
    std::ignore = WriteAll(theirs.get(), "", made ? kMade : made.error().detail);
    shutdown(theirs.get(), SHUT_WR);
    std::ignore = ReadAll(theirs.get(), "");
    _exit(0);
  }
  theirs.Reset();
  const std::string report = ReadAll(ours.get(), "").value_or("");
  Result<> outcome =
      report == kMade
          ? work(child)
          : Fail(Code::kUnsupportedHost,
                 "without sudo, --private-net needs a host that lets users make namespaces: {}",
                 report);
  ours.Reset();
  waitpid(child, nullptr, 0);
  return outcome;
}

Result<> JoinNetwork(const std::string& path) {
  const Fd network(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (network && geteuid() != 0) {
    const Fd users(ioctl(network.get(), NS_GET_USERNS));
    if (!users || setns(users.get(), CLONE_NEWUSER) != 0)
      return FailErrno("join the user namespace of the private network");
  }
  if (!network || setns(network.get(), CLONE_NEWNET) != 0)
    return FailErrno("join the private network at {}", path);
  return {};
}

}  // namespace capfence::launch
