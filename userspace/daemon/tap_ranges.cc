#include "daemon/tap_ranges.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace capfence {
namespace {

constexpr NetScope kLinkLocal{true, {0xfe, 0x80}, 64};

// The address that a guest derives from its MAC, as RFC 4291 has it.
NetScope LinkLocalOf(uint64_t mac) {
  const auto byte = [&](int index) { return static_cast<uint8_t>(mac >> 8 * index); };
  return {true,
          {0xfe, 0x80, 0, 0, 0, 0, 0, 0, static_cast<uint8_t>(byte(0) ^ 2), byte(1), byte(2), 0xff,
           0xfe, byte(3), byte(4), byte(5)},
          128};
}

}  // namespace

Result<cf_tap> DescribeTap(Netlink& netlink, const NetworkDevice& device, const Tap& tap) {
  const bool is_bridged = device.master != 0;
  if (is_bridged && (tap.addresses.empty() || tap.mac == 0)) {
    return Fail(Code::kBadRequest,
                "it is on a bridge, where a guest could pass for its neighbour: give the guest's "
                "--address and --mac");
  }
  const uint32_t of_host = is_bridged ? device.master : device.index;
  CF_ASSIGN(const std::vector<NetScope> own, netlink.AddressesOf(of_host));
  CF_ASSIGN(const std::vector<NetworkRoute> routes, netlink.RoutesThrough(of_host));
  std::map<NetScope, uint8_t> roles;
  roles[is_bridged ? LinkLocalOf(tap.mac) : kLinkLocal] |= CF_OF_GUEST;
  for (const NetScope& address : tap.addresses) roles[address] |= CF_OF_GUEST;
  for (const NetScope& address : own) {
    if (std::ranges::count(tap.addresses, address) > 0)
      return Fail(Code::kBadRequest, "{} is the host's address there, and not the guest's",
                  FormatScope(address));
    roles[address] |= CF_OF_HOST;
  }
  for (const auto& [destination, has_gateway] : routes) {
    if (tap.addresses.empty()) roles[destination] |= CF_OF_GUEST;
    if (!has_gateway) roles[destination] |= CF_ON_LINK;
  }
  if (roles.size() > CF_TAP_RANGES) {
    return Fail(Code::kLimit, "it has more than {} addresses and routes in all", CF_TAP_RANGES);
  }
  cf_tap entry{.mac = tap.mac};
  cf_tap_range* range = entry.ranges;
  for (const auto& [scope, mask] : roles) {
    *range = {.prefix = scope.prefix, .ipv6 = scope.ipv6, .roles = mask};
    std::memcpy(&range++->address, scope.address.data(), scope.address.size());
  }
  return entry;
}

}  // namespace capfence
