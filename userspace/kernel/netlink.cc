#include "kernel/netlink.h"

#include <capfence/taps.h>
#include <libmnl/libmnl.h>
#include <linux/if_ether.h>
#include <linux/if_tun.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <net/if.h>
#include <netinet/in.h>

#include <cstring>
#include <map>

#include "base/sockets.h"

namespace capfence {
namespace {

constexpr size_t kLargestReply = 32768;
constexpr uint32_t kFilterHandle = 0xcf01;

using Attributes = std::map<uint16_t, const nlattr*>;

int AddAttribute(const nlattr* attribute, void* all) {
  static_cast<Attributes*>(all)->emplace(mnl_attr_get_type(attribute), attribute);
  return MNL_CB_OK;
}

template <typename Head>
std::pair<Head, Attributes> ReadMessage(const nlmsghdr* message) {
  std::pair<Head, Attributes> parts;
  std::memcpy(&parts.first, mnl_nlmsg_get_payload(message), sizeof(Head));
  mnl_attr_parse(message, sizeof(Head), AddAttribute, &parts.second);
  return parts;
}

Attributes NestedIn(const Attributes& outer, uint16_t type) {
  Attributes inner;
  if (outer.contains(type)) mnl_attr_parse_nested(outer.at(type), AddAttribute, &inner);
  return inner;
}

uint32_t NumberIn(const Attributes& all, uint16_t type) {
  if (!all.contains(type)) return 0;
  return mnl_attr_get_payload_len(all.at(type)) == 1 ? mnl_attr_get_u8(all.at(type))
                                                     : mnl_attr_get_u32(all.at(type));
}

std::string_view TextIn(const Attributes& all, uint16_t type) {
  return all.contains(type) ? mnl_attr_get_str(all.at(type)) : "";
}

size_t BytesOfAddress(bool ipv6) { return ipv6 ? sizeof(in6_addr) : sizeof(in_addr); }
uint8_t FamilyOf(const NetScope& scope) { return scope.ipv6 ? AF_INET6 : AF_INET; }

NetScope AddressIn(const Attributes& all, uint16_t type, int family) {
  NetScope scope{family == AF_INET6};
  scope.prefix = static_cast<uint8_t>(8 * BytesOfAddress(scope.ipv6));
  if (all.contains(type))
    std::memcpy(scope.address.data(), mnl_attr_get_payload(all.at(type)),
                BytesOfAddress(scope.ipv6));
  return scope;
}

tcmsg FilterOn(uint32_t device, Netlink::Direction direction) {
  const uint32_t side =
      direction == Netlink::Direction::kIngress ? TC_H_MIN_INGRESS : TC_H_MIN_EGRESS;
  return {.tcm_ifindex = static_cast<int>(device),
          .tcm_handle = kFilterHandle,
          .tcm_parent = TC_H_MAKE(TC_H_CLSACT, side),
          .tcm_info = TC_H_MAKE(CF_FILTER_PRIORITY << 16, htons(ETH_P_ALL))};
}

int CallWithMessage(const nlmsghdr* message, void* function) {
  const auto& call = *static_cast<const std::function<void(const nlmsghdr*)>*>(function);
  if (call) call(message);
  return MNL_CB_OK;
}

}  // namespace

class Netlink::Request {
 public:
  template <typename Head>
  Request(uint16_t type, uint16_t flags, const Head& head) {
    message_->nlmsg_type = type;
    message_->nlmsg_flags = NLM_F_REQUEST | NLM_F_ACK | flags;
    Add(head);
  }
  Request(const Request&) = delete;
  Request& operator=(const Request&) = delete;

  template <typename Head>
  void Add(const Head& head) {
    std::memcpy(mnl_nlmsg_put_extra_header(message_, sizeof(head)), &head, sizeof(head));
  }
  void Add(uint16_t type, const NetScope& scope) {
    mnl_attr_put(message_, type, BytesOfAddress(scope.ipv6), scope.address.data());
  }
  void Add(uint16_t type, const std::string& text) {
    mnl_attr_put_strz(message_, type, text.c_str());
  }
  void Add(uint16_t type, uint32_t number) { mnl_attr_put_u32(message_, type, number); }
  void Nest(uint16_t type, const std::function<void()>& fill) {
    nlattr* start = mnl_attr_nest_start(message_, type);
    fill();
    mnl_attr_nest_end(message_, start);
  }

  nlmsghdr* message() const { return message_; }

 private:
  alignas(nlmsghdr) std::array<char, 512> bytes_{};
  nlmsghdr* message_ = mnl_nlmsg_put_header(bytes_.data());
};

// With strict checking, the kernel itself picks the routes and addresses of one device.
Result<Netlink> Netlink::Open() {
  mnl_socket* opened = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
  if (opened == nullptr) return FailErrno("open a netlink socket");
  Netlink netlink;
  netlink.socket_.reset(opened, mnl_socket_close);
  int on = 1;
  if (mnl_socket_setsockopt(opened, NETLINK_GET_STRICT_CHK, &on, sizeof(on)) != 0)
    return FailErrno("set up a netlink socket");
  return netlink;
}

Result<Fd> Netlink::Subscribe() {
  const sockaddr_nl groups{.nl_family = AF_NETLINK,
                           .nl_groups = RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
                                        RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE};
  Fd opened(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE));
  if (opened && bind(opened.get(), reinterpret_cast<const sockaddr*>(&groups), sizeof(groups)) == 0)
    return opened;
  return FailErrno("watch the network's devices");
}

bool Netlink::ReadAnnouncements(int socket,
                                const std::function<void(uint32_t, std::string_view)>& on_device) {
  constexpr int kMostAtOnce = 1024;
  OnReply read = [&](const nlmsghdr* message) {
    const uint16_t type = message->nlmsg_type;
    if (type == RTM_NEWLINK || type == RTM_DELLINK) {
      const auto [link, attributes] = ReadMessage<ifinfomsg>(message);
      on_device(link.ifi_index, TextIn(attributes, IFLA_IFNAME));
    } else if (type == RTM_NEWADDR || type == RTM_DELADDR) {
      on_device(ReadMessage<ifaddrmsg>(message).first.ifa_index, "");
    } else if (type == RTM_NEWROUTE || type == RTM_DELROUTE) {
      on_device(NumberIn(ReadMessage<rtmsg>(message).second, RTA_OIF), "");
    }
  };
  std::vector<char> bytes(kLargestReply);
  bool is_complete = true;
  for (int count = 0; count < kMostAtOnce; ++count) {
    const ssize_t got = recv(socket, bytes.data(), bytes.size(), 0);
    if (got < 0 && errno != ENOBUFS) break;
    is_complete = is_complete && got >= 0;
    if (got > 0) mnl_cb_run(bytes.data(), got, 0, 0, CallWithMessage, &read);
  }
  return is_complete;
}

uint64_t Netlink::network() const { return NetworkOf(mnl_socket_get_fd(socket_.get())); }

// A dump that a change has interrupted is still read to its end. That change is announced too.
int Netlink::Send(const Request& request, const OnReply& on_reply) {
  const nlmsghdr* message = request.message();
  if (mnl_socket_sendto(socket_.get(), message, message->nlmsg_len) < 0) return errno;
  std::vector<char> bytes(kLargestReply);
  while (true) {
    int left = static_cast<int>(mnl_socket_recvfrom(socket_.get(), bytes.data(), bytes.size()));
    if (left < 0) return errno;
    for (const auto* reply = reinterpret_cast<const nlmsghdr*>(bytes.data());
         mnl_nlmsg_ok(reply, left); reply = mnl_nlmsg_next(reply, &left)) {
      if (reply->nlmsg_type == NLMSG_ERROR || reply->nlmsg_type == NLMSG_DONE)
        return -*static_cast<const int*>(mnl_nlmsg_get_payload(reply));
      if (on_reply) on_reply(reply);
    }
  }
}

Result<> Netlink::Change(const Request& request, std::string_view action) {
  if (const int error = Send(request)) return MakeSystemFailure(error, action);
  return {};
}

Result<std::optional<NetworkDevice>> Netlink::FindDevice(const Request& request) {
  std::optional<NetworkDevice> device;
  const int error = Send(request, [&](const nlmsghdr* reply) {
    const auto [link, all] = ReadMessage<ifinfomsg>(reply);
    const Attributes kind = NestedIn(all, IFLA_LINKINFO);
    device = {static_cast<uint32_t>(link.ifi_index), NumberIn(all, IFLA_MASTER),
              std::string(TextIn(all, IFLA_IFNAME)),
              TextIn(kind, IFLA_INFO_KIND) == "tun" &&
                  NumberIn(NestedIn(kind, IFLA_INFO_DATA), IFLA_TUN_TYPE) == IFF_TAP,
              NumberIn(all, IFLA_CARRIER) != 0};
  });
  if (error != 0 && error != ENODEV) return MakeSystemFailure(error, "look for a network device");
  return device;
}

Result<std::optional<NetworkDevice>> Netlink::FindDevice(const std::string& name) {
  Request request(RTM_GETLINK, 0, ifinfomsg{});
  request.Add(IFLA_IFNAME, name);
  return FindDevice(request);
}

Result<std::optional<NetworkDevice>> Netlink::FindDevice(uint32_t index) {
  return FindDevice(Request(RTM_GETLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(index)}));
}

// A kernel without IPv6 answers for IPv4 instead.
Result<std::vector<NetScope>> Netlink::AddressesOf(uint32_t device) {
  std::vector<NetScope> addresses;
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    const Request request(RTM_GETADDR, NLM_F_DUMP,
                          ifaddrmsg{.ifa_family = family, .ifa_index = device});
    const int error = Send(request, [&](const nlmsghdr* reply) {
      const auto [head, all] = ReadMessage<ifaddrmsg>(reply);
      if (head.ifa_family == family && head.ifa_index == device)
        addresses.push_back(
            AddressIn(all, all.contains(IFA_LOCAL) ? IFA_LOCAL : IFA_ADDRESS, family));
    });
    if (error != 0) return MakeSystemFailure(error, "list a device's addresses");
  }
  return addresses;
}

Result<std::vector<NetworkRoute>> Netlink::RoutesThrough(uint32_t device) {
  std::vector<NetworkRoute> routes;
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    Request request(RTM_GETROUTE, NLM_F_DUMP, rtmsg{.rtm_family = family, .rtm_type = RTN_UNICAST});
    request.Add(RTA_OIF, device);
    const int error = Send(request, [&](const nlmsghdr* reply) {
      const auto [head, all] = ReadMessage<rtmsg>(reply);
      if (head.rtm_family != family || head.rtm_type != RTN_UNICAST ||
          (head.rtm_flags & RTM_F_CLONED) != 0)
        return;
      routes.push_back({AddressIn(all, RTA_DST, family), all.contains(RTA_GATEWAY) ||
                                                             all.contains(RTA_VIA) ||
                                                             all.contains(RTA_MULTIPATH)});
      routes.back().destination.prefix = head.rtm_dst_len;
    });
    if (error != 0) return MakeSystemFailure(error, "list a device's routes");
  }
  return routes;
}

// Whatever frame a guest can send must fit.
Result<> Netlink::AddVethPair(const std::string& name, const Fd& far, uint64_t far_mac) {
  Request request(RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, ifinfomsg{});
  const auto describe = [&] {
    request.Add(IFLA_IFNAME, name);
    request.Add(IFLA_MTU, uint32_t{ETH_MAX_MTU});
  };
  const auto describe_peer = [&] {
    request.Add(ifinfomsg{});
    describe();
    request.Add(IFLA_NET_NS_FD, static_cast<uint32_t>(far.get()));
    mnl_attr_put(request.message(), IFLA_ADDRESS, ETH_ALEN, &far_mac);
  };
  describe();
  request.Nest(IFLA_LINKINFO, [&] {
    request.Add(IFLA_INFO_KIND, std::string("veth"));
    request.Nest(IFLA_INFO_DATA, [&] { request.Nest(VETH_INFO_PEER, describe_peer); });
  });
  return Change(request, "make the veth pair " + name);
}

Result<> Netlink::BringUpWithoutArp(uint32_t device) {
  constexpr unsigned kFlags = IFF_UP | IFF_NOARP;
  const ifinfomsg link{
      .ifi_index = static_cast<int>(device), .ifi_flags = kFlags, .ifi_change = kFlags};
  return Change(Request(RTM_SETLINK, 0, link), "bring a network device up");
}

Result<> Netlink::RemoveDevice(uint32_t device) {
  return Change(Request(RTM_DELLINK, 0, ifinfomsg{.ifi_index = static_cast<int>(device)}),
                "remove a network device");
}

Result<> Netlink::AddAddressAndGateway(uint32_t device, const NetScope& address,
                                       const NetScope& gateway) {
  constexpr uint16_t kFlags = NLM_F_CREATE | NLM_F_REPLACE;
  Request own(RTM_NEWADDR, kFlags,
              ifaddrmsg{FamilyOf(address), address.prefix, IFA_F_NODAD, RT_SCOPE_UNIVERSE, device});
  own.Add(IFA_LOCAL, address);
  CF_TRY(Change(own, "give a network device its address"));
  Request route(RTM_NEWROUTE, kFlags,
                rtmsg{.rtm_family = FamilyOf(address),
                      .rtm_table = RT_TABLE_MAIN,
                      .rtm_protocol = RTPROT_STATIC,
                      .rtm_type = RTN_UNICAST});
  route.Add(RTA_GATEWAY, gateway);
  route.Add(RTA_OIF, device);
  return Change(route, "add a route");
}

Result<> Netlink::AttachFilter(uint32_t device, Direction direction, int program,
                               const char* name) {
  Request qdisc(RTM_NEWQDISC, NLM_F_CREATE,
                tcmsg{.tcm_ifindex = static_cast<int>(device),
                      .tcm_handle = TC_H_MAKE(TC_H_CLSACT, 0),
                      .tcm_parent = TC_H_CLSACT});
  qdisc.Add(TCA_KIND, std::string("clsact"));
  const int error = Send(qdisc);
  if (error == EINVAL) {
    return Fail(Code::kBadRequest,
                "it has an `ingress` qdisc: use `clsact` instead, which takes the same filters");
  }
  if (error != 0) return MakeSystemFailure(error, "add a clsact qdisc, of the module sch_ingress");
  Request filter(RTM_NEWTFILTER, NLM_F_CREATE, FilterOn(device, direction));
  filter.Add(TCA_KIND, std::string("bpf"));
  filter.Nest(TCA_OPTIONS, [&] {
    filter.Add(TCA_BPF_FD, static_cast<uint32_t>(program));
    filter.Add(TCA_BPF_NAME, std::string(name));
    filter.Add(TCA_BPF_FLAGS, uint32_t{TCA_BPF_FLAG_ACT_DIRECT});
  });
  const int refusal = Send(filter);
  if (refusal == EINVAL || refusal == EOPNOTSUPP) {
    return Fail(Code::kBadRequest,
                "capfence's filter must come first: give its other filters a priority above {}, "
                "and no shared block",
                CF_FILTER_PRIORITY);
  }
  if (refusal != 0) return MakeSystemFailure(refusal, "add a filter, of the module cls_bpf");
  return {};
}

Result<> Netlink::DetachFilter(uint32_t device, Direction direction) {
  Request filter(RTM_DELTFILTER, 0, FilterOn(device, direction));
  filter.Add(TCA_KIND, std::string("bpf"));
  return Change(filter, "remove a filter");
}

}  // namespace capfence
