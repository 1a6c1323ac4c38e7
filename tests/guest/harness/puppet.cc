#include "tests/guest/harness/puppet.h"

#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cstdio>

#include <sys/prctl.h>
#include "kernel/denials.h"
#include "kernel/entry.h"
#include "tests/guest/harness/account.h"

namespace capfence::test {
namespace {

constexpr size_t kLargestRequest = 16384;

std::string NameOfErrno(int error) { return strerrorname_np(error); }

std::string Record(std::string_view error, std::string_view reason, std::string_view cls,
                   std::string_view object, std::string_view capability = "-") {
  return fmt::format(" [{} {} {} {} {}]", error, reason, cls, object, capability);
}

Verdict Refusal(int error, std::string_view reason, std::string_view cls, std::string_view object,
                std::string_view capability = "-") {
  return NameOfErrno(error) + Record(NameOfErrno(error), reason, cls, object, capability);
}

void CloseAllBut(std::vector<int> kept) {
  std::sort(kept.begin(), kept.end());
  unsigned first = 0;
  for (const unsigned fd : kept) {
    if (fd > first) close_range(first, fd - 1, 0);
    first = fd + 1;
  }
  close_range(first, ~0U, 0);
}

void Enter(const Admission& admission, uid_t owner, const Entry& entry, int channel) {
  std::vector<int> fds = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, channel};
  fds.insert(fds.end(), entry.hand_over.begin(), entry.hand_over.end());
  CloseAllBut(fds);
  if (entry.before != nullptr) entry.before();
  if (owner != 0) {
    Checked(BecomeIds(owner, owner));
    Checked(prctl(PR_SET_DUMPABLE, 1), "allow tracing, as an exec would");
  }
  if (!Checked(EnterSandbox(admission.ticket, fds)))
    throw std::runtime_error("the ticket is out of date");
  Checked(DropPrivileges());
  Checked(LoadFilter(admission.filter));
}

void Serve(int channel) {
  std::array<char, kLargestRequest> request{};
  while (read(channel, request.data(), request.size()) > 0) {
    const char* in = request.data();
    const auto perform = wire::Take<wire::Performer>(in);
    long result = perform(in);
    if (result < 0) result = -errno;
    Checked(write(channel, &result, sizeof(result)), "answer the test");
  }
}

// A message of one byte, with room for one descriptor.
struct Parcel {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

long ReceiveDescriptor(int channel) {
  Parcel parcel;
  if (recvmsg(channel, &parcel.message, 0) < 0) return -1;
  const cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  int fd = -1;
  errno = ENOMSG;
  if (header != nullptr) std::memcpy(&fd, CMSG_DATA(header), sizeof(fd));
  return fd;
}

}  // namespace

Verdict Unrecorded(int error) { return NameOfErrno(error); }

Verdict NoCapability(std::string_view cls, std::string_view object) {
  return Refusal(EPERM, "no_capability", cls, object);
}

Verdict Denied(std::string_view reason, const Held& capability, std::string_view object) {
  return Refusal(EACCES, reason, capability.cls, object, capability.id);
}

Verdict Isolated(std::string_view object, int error) {
  return Refusal(error, "isolation", "isolation", object);
}

Verdict OffLimits(std::string_view cls, std::string_view path) {
  return Refusal(EPERM, "isolation", cls, path);
}

Verdict Filtered(std::string_view call) {
  return Refusal(EPERM, "syscall_not_allowed", "syscall", call);
}

Verdict OverLimit(std::string_view object) { return Refusal(EPERM, "limit", "isolation", object); }

Verdict AllowedBut(const Verdict& denial) { return kAllowed + denial.substr(denial.find(' ')); }

Verdict SeenAs(int error, const Verdict& denial) {
  return NameOfErrno(error) + denial.substr(denial.find(' '));
}

std::string SocketName(int family, int type, int protocol) {
  Denial denial{};
  denial.object = {CF_OBJECT_SOCKET,
                   {static_cast<uint32_t>(family), static_cast<uint32_t>(type),
                    static_cast<uint32_t>(protocol)}};
  return ObjectOf(denial);
}

std::string OptionName(int level, int option) {
  if (level == SOL_SOCKET) return fmt::format("routing option {} of the socket", option);
  return fmt::format("routing option {} of {}", option, level == IPPROTO_IPV6 ? "IPv6" : "IPv4");
}

Puppet::Puppet(Daemon& daemon, const std::string& sandbox, const Entry& entry)
    : daemon_(daemon), sandbox_(sandbox) {
  const Admission admission = daemon.AskToEnter(sandbox);
  std::array<int, 2> ends{};
  Checked(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), "make a channel");
  channel_.Reset(ends[0]);
  far_end_ = ends[1];
  Fd far_end(far_end_);
  pid_ = Checked(fork(), "fork");
  if (pid_ == 0) {
    try {
      Enter(admission, OwnerOf(sandbox), entry, far_end_);
      Serve(far_end_);
    } catch (const std::exception& error) {
      std::fprintf(stderr, "puppet: %s\n", error.what());
    }
    _exit(1);
  }
  far_end.Reset();
  Must([] { return 0; });
}

Puppet::~Puppet() {
  if (pid_ == 0) return;
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Puppet::Transmit(std::string_view request) {
  if (request.size() > kLargestRequest) throw std::length_error("the arguments are too long");
  Checked(send(channel_.get(), request.data(), request.size(), MSG_NOSIGNAL), "reach the puppet");
}

long Puppet::Finish() {
  AwaitReadable(channel_.get(), "the puppet's answer");
  long result = 0;
  if (read(channel_.get(), &result, sizeof(result)) == sizeof(result)) return result;
  throw std::runtime_error(fmt::format("the puppet ended with status {}", Wait()));
}

int Puppet::Require(long result) {
  if (result < 0) throw std::runtime_error("a step in the puppet failed: " + Judge(result));
  return static_cast<int>(result);
}

Verdict Puppet::Judge(long result) {
  Verdict verdict = result < 0 ? NameOfErrno(static_cast<int>(-result)) : kAllowed;
  for (const Json& record : daemon_.TakeRecords("denied")) {
    verdict +=
        Record(record.Text("errno"), record.Text("reason"), record.Text("class"),
               record.Text("object"), record.Has("capability") ? record.Text("capability") : "-");
    if (record.Text("sandbox") != sandbox_) verdict += " of " + record.Text("sandbox");
  }
  return verdict;
}

int Puppet::Pass(int fd) {
  Parcel parcel;
  cmsghdr* header = CMSG_FIRSTHDR(&parcel.message);
  header->cmsg_len = CMSG_LEN(sizeof(fd));
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), &fd, sizeof(fd));
  Begin(ReceiveDescriptor, far_end_);
  Checked(sendmsg(channel_.get(), &parcel.message, MSG_NOSIGNAL), "pass a descriptor");
  return Require(Finish());
}

int Puppet::Wait() {
  const int status = AwaitExit(pid_);
  pid_ = 0;
  return status;
}

}  // namespace capfence::test
