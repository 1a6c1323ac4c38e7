#include "kernel/addresses.h"

#include <cstring>

#include "graph/crypto.h"

namespace capfence {

cf_endpoint EndpointOf(const NetScope& scope) {
  cf_endpoint endpoint{.ipv6 = scope.ipv6, .port = scope.first_port};
  for (size_t i = 0; i < scope.address.size(); ++i)
    endpoint.address[i / 8] = endpoint.address[i / 8] << 8 | scope.address[i];
  return endpoint;
}

NetScope AddressOf(const cf_endpoint& endpoint) {
  const auto port = static_cast<uint16_t>(endpoint.port);
  const bool ipv6 = endpoint.ipv6 != 0;
  NetScope address{ipv6, {}, static_cast<uint8_t>(ipv6 ? 128 : 32), port, port};
  for (size_t i = 0; i < address.prefix / 8U; ++i)
    address.address[i] = static_cast<uint8_t>(endpoint.address[i / 8] >> (56 - i % 8 * 8));
  return address;
}

// A key allows, so no sandbox may be able to make two of them collide. Zero ends a list of keys.
uint64_t KeyOfHost(uint64_t seed, std::string_view name, bool beneath) {
  uint64_t key = 0;
  std::memcpy(&key, Sha256(fmt::format("{}{}{}", seed, beneath ? '.' : '=', name)).data(),
              sizeof(key));
  return std::max<uint64_t>(key, 1);
}

cf_host_keys KeysOfHost(uint64_t seed, std::string_view name) {
  cf_host_keys host{{KeyOfHost(seed, name, false), KeyOfHost(seed, "", true)}};
  size_t count = 2;
  for (size_t at = name.size(); at-- > 0 && count < CF_HOST_KEYS;) {
    if (name[at] == '.') host.keys[count++] = KeyOfHost(seed, name.substr(at + 1), true);
  }
  return host;
}

}  // namespace capfence
