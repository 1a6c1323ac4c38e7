#include "kernel/entry.h"

#include <capfence/inside.h>
#include <capfence/maps.h>
#include <grp.h>
#include <linux/bpf.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <cstring>
#include <vector>

#include "base/fd.h"
#include "base/inside.h"

namespace capfence {
namespace {

constexpr uint64_t Bit(int capability) { return uint64_t{1} << capability; }

constexpr uint64_t kKeptPrivileges = Bit(CAP_CHOWN) | Bit(CAP_DAC_OVERRIDE) | Bit(CAP_FOWNER) |
                                     Bit(CAP_FSETID) | Bit(CAP_KILL) | Bit(CAP_SETGID) |
                                     Bit(CAP_SETUID) | Bit(CAP_SETPCAP) |
                                     Bit(CAP_NET_BIND_SERVICE) | Bit(CAP_NET_RAW);
static_assert(kKeptPrivileges == CF_KEPT_PRIVILEGES);

int Bpf(int command, bpf_attr& attributes) {
  return static_cast<int>(syscall(SYS_bpf, command, &attributes, sizeof(attributes)));
}

bpf_attr NoAttributes() {
  bpf_attr attributes;
  std::memset(&attributes, 0, sizeof(attributes));
  return attributes;
}

Result<Fd> OpenProgram(const Ticket& ticket, const char* name) {
  const std::string path = ticket.pin_dir + "/" + name;
  bpf_attr attributes = NoAttributes();
  attributes.pathname = reinterpret_cast<uintptr_t>(path.c_str());
  Fd program(Bpf(BPF_OBJ_GET, attributes));
  if (!program) return FailErrno("open the pinned program {}", path);
  return program;
}

// Returns 0, or the errno of the call or of the program.
int Run(const Fd& program, cf_launch launch) {
  bpf_attr attributes = NoAttributes();
  attributes.test.prog_fd = program.get();
  attributes.test.ctx_in = reinterpret_cast<uintptr_t>(&launch);
  attributes.test.ctx_size_in = sizeof(launch);
  return Bpf(BPF_PROG_TEST_RUN, attributes) == 0 ? static_cast<int>(attributes.test.retval) : errno;
}

// Loads half of a filter: with `denials` the rules that give EPERM, and otherwise all the rest.
Result<> LoadPart(std::vector<sock_filter> code, bool denials) {
  for (sock_filter& step : code) {
    if (step.code == (BPF_RET | BPF_K) && (step.k == (SECCOMP_RET_ERRNO | EPERM)) != denials) {
      step.k = SECCOMP_RET_ALLOW;
    }
  }
  const sock_fprog program{static_cast<unsigned short>(code.size()), code.data()};
  const unsigned long flags = denials ? SECCOMP_FILTER_FLAG_LOG : 0;
  if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program) == 0) return {};
  return FailErrno("load the seccomp filter");
}

}  // namespace

Result<bool> EnterSandbox(const Ticket& ticket, std::span<const int> fds, int awaited) {
  CF_ASSIGN(const Fd hand_over, OpenProgram(ticket, kHandOverPin));
  CF_ASSIGN(const Fd enter, OpenProgram(ticket, kEnterPin));
  cf_launch launch{ticket.sandbox_id, ticket.epoch, ticket.slot};
  for (const int fd : fds) {
    launch.fd = fd;
    const int error = Run(hand_over, launch);
    if (error == E2BIG) return Fail(Code::kLimit, "too many open files have been handed over");
    if (error != 0) return MakeSystemFailure(error, fmt::format("hand over descriptor {}", fd));
  }
  launch.fd = awaited;
  launch.awaits = awaited >= 0 ? 1 : 0;
  const int error = Run(enter, launch);
  if (error == E2BIG) return Fail(Code::kLimit, "the host has as many tagged tasks as it can");
  if (error != 0 && error != ESTALE) return MakeSystemFailure(error, "tag this process");
  if (error == 0 && !IsInSandbox()) {
    return Fail(
        Code::kUnsupportedHost,
        "the hooks are not running, so nothing would be enforced: `capfence doctor` says why");
  }
  return error == 0;
}

Result<bool> EnterDescendant(const Ticket& ticket) {
  const Fd any(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!any) return FailErrno("create a socket");
  const int error =
      ioctl(any.get(), CF_IOCTL_ENTER, cf_handle(ticket.sandbox_id, ticket.slot)) == 0 ? 0 : errno;
  if (error == CF_IOCTL_DONE || error == ESTALE) return error == CF_IOCTL_DONE;
  return MakeSystemFailure(error, "enter the child sandbox");
}

Result<> DropPrivileges() {
  for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; ++capability) {
    if ((kKeptPrivileges & Bit(capability)) == 0 && prctl(PR_CAPBSET_DROP, capability) != 0) {
      return FailErrno("drop privilege {}", capability);
    }
  }
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return FailErrno("read our privileges");
  for (size_t half = 0; half < sets.size(); ++half) {
    const auto kept = static_cast<uint32_t>(kKeptPrivileges >> (32 * half));
    sets[half] = {sets[half].effective & kept, sets[half].permitted & kept, 0};
  }
  if (syscall(SYS_capset, &header, sets.data()) != 0) return FailErrno("drop privileges");
  return {};
}

Result<> BecomeIds(uint32_t uid, uint32_t gid) {
  if (setgroups(0, nullptr) == 0 && setresgid(gid, gid, gid) == 0 && setresuid(uid, uid, uid) == 0)
    return {};
  return FailErrno("become user {}", uid);
}

Result<> LoadFilter(const std::string& filter) {
  std::vector<sock_filter> code(filter.size() / sizeof(sock_filter));
  if (code.empty() || code.size() > BPF_MAXINSNS || filter.size() % sizeof(sock_filter) != 0) {
    return Fail(Code::kSystem, "the seccomp filter has an impossible size, {}", filter.size());
  }
  std::memcpy(code.data(), filter.data(), filter.size());
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return FailErrno("set no_new_privs");
  // Only a refusal that seccomp logs gets an audit record, and each also goes to the host's own
  // audit log. Refusals that just make a program fall back, such as that of clone3 for each new
  // thread, are not logged.
  CF_TRY(LoadPart(code, false));
  return LoadPart(code, true);
}

}  // namespace capfence
