#include "kernel/denials.h"

#include <linux/bpf.h>
#include <netinet/in.h>

#include <cstring>

#include "base/text.h"
#include "graph/taps.h"
#include "kernel/addresses.h"

namespace capfence {
namespace {

__u64& PositionIn(const Mapping& page) { return *reinterpret_cast<__u64*>(page.get()); }

std::string FormatEndpoint(const cf_endpoint& endpoint) {
  NetScope address = AddressOf(endpoint);
  address.first_port = 0;  // A scope can't have port 0 alone, and a record can.
  address.last_port = UINT16_MAX;
  return fmt::format("{}:{}", FormatScope(address), endpoint.port);
}

using Names = std::initializer_list<std::pair<uint32_t, const char*>>;

std::string NameOr(uint32_t number, Names names) {
  for (const auto& [known, name] : names) {
    if (known == number) return name;
  }
  return std::to_string(number);
}

std::string FormatSocket(const cf_object& object) {
  const Names families = {{AF_INET, "AF_INET"},       {AF_INET6, "AF_INET6"},
                          {AF_NETLINK, "AF_NETLINK"}, {AF_PACKET, "AF_PACKET"},
                          {AF_ALG, "AF_ALG"},         {AF_VSOCK, "AF_VSOCK"}};
  const Names types = {{SOCK_STREAM, "SOCK_STREAM"},
                       {SOCK_DGRAM, "SOCK_DGRAM"},
                       {SOCK_RAW, "SOCK_RAW"},
                       {SOCK_SEQPACKET, "SOCK_SEQPACKET"}};
  return fmt::format("socket({}, {}, {})", NameOr(object.numbers[0], families),
                     NameOr(object.numbers[1], types), object.numbers[2]);
}

std::string FormatPath(const Denial& denial) {
  const uint32_t form = denial.object.numbers[1];
  std::string path = form == CF_PATH_WHOLE         ? ""
                     : form == CF_PATH_UNREACHABLE ? "(unreachable)"
                                                   : "...";
  for (std::string_view names = denial.text; !names.empty();) {
    names.remove_suffix(1);
    const size_t start = names.rfind('/') + 1;
    path.append("/").append(names.substr(start));
    names = names.substr(0, start);
  }
  return path.empty() ? "/" : Escape(path);
}

std::string FormatTask(const cf_object& object) {
  const Names accesses = {
      {CF_TASK_SIGNAL, "signal"}, {CF_TASK_TRACE, "trace"}, {CF_TASK_ADJUST, "adjust"}};
  return fmt::format("{} pid {}", NameOr(object.numbers[0], accesses), object.numbers[1]);
}

std::string FormatPacket(const cf_object& object) {
  const uint32_t detail = object.numbers[1];
  switch (static_cast<cf_packet_fault>(object.numbers[0])) {
    case CF_TAGGED:
      return "frame with a VLAN tag";
    case CF_OTHER_FRAME:
      return fmt::format("frame of EtherType {:#06x}", detail);
    case CF_OTHER_PROTOCOL:
      return fmt::format("packet of IP protocol {}", detail);
    case CF_OTHER_ICMP:
      return fmt::format("ICMP message of type {}", detail);
    case CF_IP_OPTIONS:
      return "packet with IP options";
    case CF_STRAY_FRAGMENT:
      return "stray fragment";
    case CF_FORGED_ADDRESS: {
      const std::string endpoint = FormatEndpoint(object.endpoint);
      return std::string(kForgedSource) + endpoint.substr(0, endpoint.rfind(':'));
    }
    case CF_FORGED_MAC:
      return std::string(kForgedSource) + FormatMac(uint64_t{object.numbers[2]} << 32 | detail);
    case CF_SOUND:
    case CF_MALFORMED:
      break;
  }
  return "malformed packet";
}

}  // namespace

Denial DecodeDenial(std::string_view record) {
  Denial denial{};
  record.remove_prefix(
      record.copy(reinterpret_cast<char*>(static_cast<cf_denial*>(&denial)), sizeof(cf_denial)));
  if (record.size() % 16 == sizeof(denial.repeat)) {
    record.copy(reinterpret_cast<char*>(&denial.repeat), sizeof(denial.repeat),
                record.size() - sizeof(denial.repeat));
  }
  if (denial.object.kind == CF_OBJECT_PATH || denial.object.kind == CF_OBJECT_ABSTRACT) {
    denial.text = record.substr(0, denial.object.numbers[0]);
  }
  return denial;
}

Result<DenialRing> DenialRing::Open(const Programs& programs) {
  const int fd = programs.MapFd("cf_denials");
  const size_t page = getpagesize();
  CF_ASSIGN(const size_t size, MaxEntries(fd));
  CF_ASSIGN(Mapping consumer, MapMemory(fd, page, 0, true));
  CF_ASSIGN(Mapping producer, MapMemory(fd, page + 2 * size, page, false));
  return DenialRing(fd, size, std::move(consumer), std::move(producer));
}

uint64_t DenialRing::Produced() const { return AtomicLoad(PositionIn(producer_)); }
uint64_t DenialRing::Consumed() const { return AtomicLoad(PositionIn(consumer_)); }

DenialRing::Batch DenialRing::Peek(size_t most, Fence until) const {
  Batch batch{.end = Consumed()};
  for (const uint64_t produced = Produced(); batch.end < produced && batch.denials.size() < most;) {
    std::byte* header = producer_.get() + page_ + batch.end % size_;
    const uint32_t word = AtomicLoad(*reinterpret_cast<uint32_t*>(header));
    if ((word & BPF_RINGBUF_BUSY_BIT) != 0) break;
    const uint32_t length = word & ~BPF_RINGBUF_DISCARD_BIT;
    if (word == length) {
      Denial denial = DecodeDenial({reinterpret_cast<char*>(header) + BPF_RINGBUF_HDR_SZ, length});
      if (denial.fence > until) break;
      batch.denials.push_back(std::move(denial));
    }
    batch.end += (BPF_RINGBUF_HDR_SZ + uint64_t{length} + 7) / 8 * 8;
  }
  return batch;
}

void DenialRing::Consume(const Batch& batch) { AtomicStore(PositionIn(consumer_), batch.end); }

std::string_view ClassOf(const cf_denial& denial) {
  if (denial.cls < CF_CLASSES && denial.cls != CF_NO_CLASS)
    return NameOf(static_cast<Class>(denial.cls));
  return denial.reason == CF_SYSCALL_NOT_ALLOWED ? "syscall" : "isolation";
}

std::string ErrnoOf(const cf_denial& denial) {
  const char* name = strerrorname_np(static_cast<int>(denial.error));
  return name != nullptr ? name : std::to_string(denial.error);
}

std::string CommandOf(const cf_denial& denial) {
  if (denial.pid == 0) return kTapCommand;
  return Escape({denial.comm, strnlen(denial.comm, sizeof(denial.comm))});
}

std::string ObjectOf(const Denial& denial) {
  const cf_object& object = denial.object;
  switch (object.kind) {
    case CF_OBJECT_ENDPOINT:
      return FormatEndpoint(object.endpoint);
    case CF_OBJECT_SOCKET:
      return FormatSocket(object);
    case CF_OBJECT_SOCKET_OPTION:
      return fmt::format(
          "routing option {} of {}", object.numbers[1],
          NameOr(object.numbers[0],
                 {{IPPROTO_IP, "IPv4"}, {IPPROTO_IPV6, "IPv6"}, {SOL_SOCKET, "the socket"}}));
    case CF_OBJECT_SYSCALL:
      return SyscallName(static_cast<int>(object.numbers[0]));
    case CF_OBJECT_TUN:
      return "tun or tap device";
    case CF_OBJECT_ADMIN_SOCKET:
      return "admin.sock";
    case CF_OBJECT_BPF:
      return "bpf";
    case CF_OBJECT_FORK:
      return "fork";
    case CF_OBJECT_PATH:
      return FormatPath(denial);
    case CF_OBJECT_ABSTRACT:
      return Escape("@" + denial.text);
    case CF_OBJECT_UNIX_SOCKET:
      return "Unix socket";
    case CF_OBJECT_MEMFD:
      return "memfd";
    case CF_OBJECT_TASK:
      return FormatTask(object);
    case CF_OBJECT_IPC:
      return fmt::format("System V object {}", object.numbers[0]);
    case CF_OBJECT_IOCTL:
      return fmt::format("ioctl {:#x}", object.numbers[0]);
    case CF_OBJECT_SIGNAL_OWNER:
      return "SIGIO owner";
    case CF_OBJECT_MOUNT:
      return "mount";
    case CF_OBJECT_NAMESPACE:
      return "user namespace";
    case CF_OBJECT_NETWORK_SETTING:
      return "network setting";
    case CF_OBJECT_TAP: {
      const auto* name = reinterpret_cast<const char*>(object.endpoint.address);
      return "tap " + Escape({name, strnlen(name, sizeof(object.endpoint.address))});
    }
    case CF_OBJECT_PACKET:
      return FormatPacket(object);
    case CF_OBJECT_CID:
      return fmt::format("vsock CID {}", object.numbers[0]);
    case CF_OBJECT_DELEGATION:
      return "F_SETDELEG";
    case CF_OBJECT_WATCHES:
      return "inotify watches";
    case CF_OBJECT_HOST:
      if (denial.text.empty()) return "a host name that is no longer known";
      return fmt::format("{}:{}", denial.text, object.endpoint.port);
  }
  return "unknown";
}

}  // namespace capfence
