#include "policy/destination.h"

#include <algorithm>

#include "base/text.h"
#include "policy/scope_text.h"

namespace capfence {
namespace {

// IANA's special-purpose ranges, multicast, and the address of Azure's platform services.
constexpr std::array kInternal = {
    "0.0.0.0/8",        "10.0.0.0/8",      "100.64.0.0/10",   "127.0.0.0/8",
    "168.63.129.16/32", "169.254.0.0/16",  "172.16.0.0/12",   "192.0.0.0/24",
    "192.0.2.0/24",     "192.31.196.0/24", "192.52.193.0/24", "192.88.99.0/24",
    "192.168.0.0/16",   "192.175.48.0/24", "198.18.0.0/15",   "198.51.100.0/24",
    "203.0.113.0/24",   "224.0.0.0/4",     "240.0.0.0/4",     "[::]/96",
    "[64:ff9b:1::]/48", "[2001::]/23",     "[2001:db8::]/32", "[2620:4f:8000::]/48",
    "[3fff::]/20",      "[fc00::]/7",      "[fe80::]/10",     "[fec0::]/10",
    "[ff00::]/8"};

// Every IPv6 range that is not global unicast. That includes NAT64's prefix, but such an address is
// judged by the IPv4 address that it carries.
constexpr std::array kUnassigned = {"[::]/3", "[4000::]/2", "[8000::]/1"};

// NAT64 and 6to4 carry an IPv4 address after their prefix.
constexpr std::array kCarriers = {"[64:ff9b::]/96", "[2002::]/16"};

std::vector<NetScope> InternalNetworks() {
  std::vector<NetScope> networks;
  for (const char* text : kInternal) {
    const NetScope network = *ParseNet(text);
    networks.push_back(network);
    if (network.ipv6) continue;
    for (const char* carrier : kCarriers) {
      NetScope& carried = networks.emplace_back(*ParseNet(carrier));
      std::copy_n(network.address.begin(), 4, carried.address.begin() + carried.prefix / 8);
      carried.prefix += network.prefix;
    }
  }
  return networks;
}

}  // namespace

Result<Scope> ParseDestination(Class cls, std::string_view text) {
  CF_ASSIGN(Scope scope, ParseScope(cls, text, Use::kAllow));
  if (const auto* host = std::get_if<HostScope>(&scope)) {
    if (!host->beneath && host->first_port == host->last_port) return scope;
    return Fail(Code::kBadScope, "{} is not one name and one port, as example.com:443 is",
                Quote(text));
  }
  auto& endpoint = std::get<NetScope>(scope);
  if (endpoint.prefix != (endpoint.ipv6 ? 128 : 32) || endpoint.first_port != endpoint.last_port) {
    return Fail(Code::kBadScope, "{} is not one address and one port, as 127.0.0.1:80 is",
                Quote(text));
  }
  if (cls == Class::kNetConnect && endpoint.address == decltype(endpoint.address){}) {
    endpoint.address[endpoint.ipv6 ? 15 : 3] = 1;
    endpoint.address[0] = endpoint.ipv6 ? 0 : 127;
  }
  return scope;
}

Result<Scope> ParseAuthority(std::string_view text, uint16_t default_port) {
  if (text.ends_with(':')) text.remove_suffix(1);
  const bool has_port = !text.ends_with(']') && text.find(':') != std::string_view::npos;
  if (text.find('/') != std::string_view::npos)
    return Fail(Code::kBadScope, "{} is not a host and a port", Quote(text));
  return ParseDestination(Class::kNetConnect,
                          has_port ? std::string(text) : fmt::format("{}:{}", text, default_port));
}

uint16_t PortOf(const Scope& destination) {
  const auto* host = std::get_if<HostScope>(&destination);
  return host != nullptr ? host->first_port : std::get<NetScope>(destination).first_port;
}

std::optional<NetScope> InternalNetworkOf(const NetScope& address) {
  static const std::vector<NetScope> networks = InternalNetworks();
  for (const NetScope& network : networks) {
    if (Contains({{network}, {}}, address)) return network;
  }
  if (Contains({{*ParseNet(kCarriers[0])}, {}}, address)) return std::nullopt;
  for (const char* text : kUnassigned) {
    if (Contains({{*ParseNet(text)}, {}}, address)) return *ParseNet(text);
  }
  return std::nullopt;
}

bool MayLeadTo(const ScopeSet& ceiling, const NetScope& address, const ScopeSet& own) {
  if (Contains({ceiling.exclude, {}}, address)) return false;
  std::optional<NetScope> network = InternalNetworkOf(address);
  if (!network && Contains(own, address)) network = address;
  return !network || std::ranges::any_of(ceiling.allow, [&](const Scope& scope) {
    const auto* rule = std::get_if<NetScope>(&scope);
    return rule != nullptr && rule->prefix >= network->prefix && Contains({{*rule}, {}}, address);
  });
}

}  // namespace capfence
