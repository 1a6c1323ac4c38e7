#include "kernel/host_log.h"

#include <bpf/libbpf.h>
#include <linux/audit.h>
#include <linux/netlink.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace capfence {
namespace {

constexpr BootTime kMuteDuration = 600 * kSecond;

// Returns 0 or an errno. The kernel has answered by the time that the send returns.
int ChangeRule(uint16_t request, uint32_t uid, uint32_t record_type) {
  audit_rule_data rule{.flags = AUDIT_FILTER_EXCLUDE,
                       .action = AUDIT_NEVER,
                       .field_count = 2,
                       .fields = {AUDIT_MSGTYPE, AUDIT_UID},
                       .values = {record_type, uid},
                       .fieldflags = {AUDIT_EQUAL, AUDIT_EQUAL}};
  nlmsghdr header{NLMSG_LENGTH(sizeof(rule)), request, NLM_F_REQUEST | NLM_F_ACK};
  std::array parts = {iovec{&header, sizeof(header)}, iovec{&rule, sizeof(rule)}};
  const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
  const Fd audit(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_AUDIT));
  struct {
    nlmsghdr header;
    int error;
  } reply{};
  if (!audit || sendmsg(audit.get(), &message, 0) < 0 ||
      recv(audit.get(), &reply, sizeof(reply), MSG_DONTWAIT) < 0) {
    return errno;
  }
  return -reply.error;
}

int ChangeRules(uint16_t request, uint32_t uid) {
  const int error = ChangeRule(request, uid, AUDIT_SECCOMP);
  return std::max(error, ChangeRule(request, uid, AUDIT_ANOM_ABEND));
}

}  // namespace

Result<std::unique_ptr<HostLogGuard>> HostLogGuard::Open(const Programs& programs, cf_host& host) {
  std::unique_ptr<HostLogGuard> guard(new HostLogGuard(host));
  const auto note = [](void* reported, void* uid, size_t) {
    static_cast<std::vector<uint32_t>*>(reported)->push_back(*static_cast<uint32_t*>(uid));
    return 0;
  };
  guard->ring_ =
      ring_buffer__new(programs.MapFd("cf_log_floods"), note, &guard->reported_, nullptr);
  if (guard->ring_ == nullptr) return FailErrno("open the map cf_log_floods");
  return guard;
}

HostLogGuard::~HostLogGuard() {
  Unmute();
  ring_buffer__free(ring_);
}

int HostLogGuard::fd() const { return ring_buffer__epoll_fd(ring_); }

void HostLogGuard::Unmute() {
  for (__u32& muted : host_.muted_uids) {
    if (muted != 0) ChangeRules(AUDIT_DEL_RULE, std::exchange(muted, 0) - 1);
  }
}

// A rule is added again with each report, since a restart of auditd clears them all.
Result<std::vector<uint32_t>> HostLogGuard::Step() {
  ring_buffer__consume(ring_);
  if (!reported_.empty()) muted_until_ = BootNow() + kMuteDuration;
  if (BootNow() >= muted_until_) Unmute();
  std::ranges::sort(reported_);
  reported_.erase(std::ranges::unique(reported_).begin(), reported_.end());
  std::vector<uint32_t> added;
  for (const uint32_t uid : std::exchange(reported_, {})) {
    __u32* entry = std::ranges::find(host_.muted_uids, uid + 1);
    if (entry == std::end(host_.muted_uids)) entry = std::ranges::find(host_.muted_uids, 0);
    if (entry == std::end(host_.muted_uids)) {
      Unmute();
      entry = host_.muted_uids;
    }
    const int error = ChangeRules(AUDIT_ADD_RULE, uid);
    if (error == EEXIST) continue;
    if (error != 0)
      return MakeSystemFailure(error, "have Linux audit drop a sandbox's flood of records");
    *entry = uid + 1;
    added.push_back(uid);
  }
  return added;
}

}  // namespace capfence
