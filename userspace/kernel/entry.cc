#include "kernel/entry.h"

#include <capfence/inside.h>
#include <capfence/maps.h>
#include <grp.h>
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

namespace capfence {
namespace {

constexpr uint64_t Bit(int capability) { return uint64_t{1} << capability; }

constexpr uint64_t kKeptPrivileges = Bit(CAP_CHOWN) | Bit(CAP_DAC_OVERRIDE) | Bit(CAP_FOWNER) |
                                     Bit(CAP_FSETID) | Bit(CAP_KILL) | Bit(CAP_SETGID) |
                                     Bit(CAP_SETUID) | Bit(CAP_SETPCAP) |
                                     Bit(CAP_NET_BIND_SERVICE) | Bit(CAP_NET_RAW);
static_assert(kKeptPrivileges == CF_KEPT_PRIVILEGES);

// Returns 0 if the hooks have done it, and otherwise an errno.
int AskHooks(const Fd& any_socket, unsigned long request, uint64_t argument) {
  const int error = ioctl(any_socket.get(), request, argument) == 0 ? ENOTTY : errno;
  return error == CF_IOCTL_DONE ? 0 : error;
}

// The same, with ESTALE for a pass that the hooks have forgotten.
int UsePass(const Fd& any_socket, unsigned long request, uint32_t pass, int fd) {
  const int error = AskHooks(any_socket, request, cf_pass_argument(pass, fd));
  return error == ENOTTY ? AskHooks(any_socket, request, 0) : error;
}

Result<bool> OutcomeOfEntry(int error) {
  switch (error) {
    case 0:
    case ESTALE:
      return error == 0;
    case ENOTTY:  // The socket's own answer.
      return Fail(
          Code::kUnsupportedHost,
          "the hooks are not running, so nothing would be enforced: `capfence doctor` says why");
    case E2BIG:
      return Fail(Code::kLimit,
                  "the host has as many tagged tasks as it can, or you have your share of them");
    case EXDEV:
      return Fail(Code::kPathDiffers,
                  "a sandbox that may make namespaces is entered from only one mount namespace, "
                  "and its first command had another");
    case EPERM:
      return Fail(Code::kForbidden,
                  "only a process with one thread, and with no uid but the caller's, can enter a "
                  "user's sandbox");
    default:
      return MakeSystemFailure(error, "tag this process");
  }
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

Result<bool> HandOverAndTag(const Ticket& ticket, std::span<const int> fds, int awaited) {
  const Fd any(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!any) return FailErrno("create a socket");
  for (const int fd : fds) {
    const int error = UsePass(any, CF_IOCTL_HAND_OVER, ticket.pass, fd);
    if (error == E2BIG) return Fail(Code::kLimit, "too many open files have been handed over");
    if (error == EBADF) return MakeSystemFailure(error, fmt::format("hand over descriptor {}", fd));
    if (error != 0) return OutcomeOfEntry(error);
  }
  return OutcomeOfEntry(UsePass(any, CF_IOCTL_LAUNCH, ticket.pass, awaited));
}

Result<> LoadBothParts(const std::string& filter) {
  std::vector<sock_filter> code(filter.size() / sizeof(sock_filter));
  if (code.empty() || code.size() > BPF_MAXINSNS || filter.size() % sizeof(sock_filter) != 0) {
    return Fail(Code::kSystem, "the seccomp filter has an impossible size, {}", filter.size());
  }
  std::memcpy(code.data(), filter.data(), filter.size());
  // Only a refusal that seccomp logs gets an audit record, and each also goes to the host's own
  // audit log. Refusals that just make a program fall back, such as that of clone3 for each new
  // thread, are not logged.
  CF_TRY(LoadPart(code, false));
  return LoadPart(code, true);
}

Result<> SetNoNewPrivileges() {
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) return FailErrno("set no_new_privs");
  return {};
}

}  // namespace

Result<bool> EnterSandbox(const Ticket& ticket, std::span<const int> fds, int awaited) {
  CF_TRY(SetNoNewPrivileges());
  return HandOverAndTag(ticket, fds, awaited);
}

Result<bool> EnterAsRuntime(const Ticket& ticket, std::span<const int> fds,
                            const std::string& filter) {
  CF_ASSIGN(const bool entered, HandOverAndTag(ticket, fds, -1));
  if (entered) CF_TRY(LoadBothParts(filter));
  return entered;
}

Result<bool> EnterDescendant(const Ticket& ticket) {
  const Fd any(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!any) return FailErrno("create a socket");
  const int error = AskHooks(any, CF_IOCTL_ENTER, cf_handle(ticket.sandbox_id, ticket.slot));
  if (error == 0 || error == ESTALE) return error == 0;
  return MakeSystemFailure(error, "enter the child sandbox");
}

Result<> DropPrivileges() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, 2> sets{};
  if (syscall(SYS_capget, &header, sets.data()) != 0) return FailErrno("read our privileges");
  // Without the right to shrink the bounding set, no_new_privs keeps an exec from drawing on it.
  const bool may_bound = (sets[0].effective & Bit(CAP_SETPCAP)) != 0;
  for (int capability = 0; may_bound && prctl(PR_CAPBSET_READ, capability) >= 0; ++capability) {
    if ((kKeptPrivileges & Bit(capability)) == 0 && prctl(PR_CAPBSET_DROP, capability) != 0) {
      return FailErrno("drop privilege {}", capability);
    }
  }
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
  CF_TRY(SetNoNewPrivileges());
  return LoadBothParts(filter);
}

}  // namespace capfence
