#include "controller/host/own_addresses.h"

#include <ifaddrs.h>
#include <netinet/in.h>

#include <cstring>

namespace capfence {

const ScopeSet& OwnAddresses::Get() {
  if (BootNow() < good_until_) return addresses_;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return addresses_ = Everything(Class::kNetConnect);
  addresses_ = {};
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr != nullptr ? entry->ifa_addr->sa_family : AF_UNSPEC;
    NetScope one{.ipv6 = family == AF_INET6};
    if (family == AF_INET) {
      std::memcpy(one.address.data(), &reinterpret_cast<sockaddr_in*>(entry->ifa_addr)->sin_addr,
                  4);
    } else if (family == AF_INET6) {
      std::memcpy(one.address.data(), &reinterpret_cast<sockaddr_in6*>(entry->ifa_addr)->sin6_addr,
                  16);
    } else {
      continue;
    }
    one.prefix = one.ipv6 ? 128 : 32;
    addresses_.allow.emplace_back(one);
  }
  freeifaddrs(list);
  good_until_ = BootNow() + kSecond;
  return addresses_;
}

}  // namespace capfence
