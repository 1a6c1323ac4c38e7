// The text of a network and its ports.
#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "base/text.h"
#include "policy/scope_text.h"

namespace capfence {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kDigits = "0123456789";

struct Parts {
  bool ipv6 = false;
  std::string_view address;
  std::optional<std::string_view> prefix;
  std::optional<std::string_view> ports;
};

// Cuts `text` at its first `separator`, and returns what followed.
std::optional<std::string_view> CutAt(std::string_view& text, char separator) {
  const size_t at = text.find(separator);
  if (at == kNone) return std::nullopt;
  const std::string_view rest = text.substr(at + 1);
  text = text.substr(0, at);
  return rest;
}

bool ReadAddress(bool ipv6, std::string_view text, std::array<uint8_t, 16>& address) {
  return text.find('\0') == kNone &&
         inet_pton(ipv6 ? AF_INET6 : AF_INET, std::string(text).c_str(), address.data()) == 1;
}

Result<Parts> SplitBracketed(std::string_view text) {
  Parts parts{.ipv6 = true, .address = text.substr(1)};
  std::optional<std::string_view> rest = CutAt(parts.address, ']');
  if (!rest) return Fail(Code::kBadScope, "the closing ] is missing");
  parts.ports = CutAt(*rest, ':');
  parts.prefix = CutAt(parts.address, '/');
  if (const auto outside = CutAt(*rest, '/')) {
    if (parts.prefix) return Fail(Code::kBadScope, "it has two prefix lengths");
    parts.prefix = outside;
  }
  if (!rest->empty()) return Fail(Code::kBadScope, "only /PREFIX and :PORT can follow the ]");
  return parts;
}

Result<Parts> SplitBareIpv6(std::string_view text) {
  Parts parts{.ipv6 = true, .address = text};
  parts.prefix = CutAt(parts.address, '/');
  const size_t colon = text.rfind(':');
  const std::string_view head = text.substr(0, std::min(colon, parts.address.size()));
  const std::string_view tail = text.substr(colon + 1);
  std::array<uint8_t, 16> ignored{};
  const bool ends_in_port = !tail.empty() && tail.find_first_not_of("0123456789-") == kNone &&
                            ReadAddress(true, head, ignored);
  if (!ends_in_port) return parts;
  if (ReadAddress(true, text, ignored)) {
    return Fail(Code::kBadScope,
                "it is ambiguous: write [{}] for an address, or [{}]:{} for a port", text, head,
                tail);
  }
  return Fail(Code::kBadScope, "an IPv6 address with a port needs brackets, as in [::1]:443");
}

Result<Parts> Split(std::string_view text) {
  if (text.find("://") != kNone) {
    return Fail(Code::kBadScope, "it is a URL; write only its host and port");
  }
  if (text.starts_with('[')) return SplitBracketed(text);
  if (std::ranges::count(text, ':') > 1 && text.find(':') < text.find('.')) {
    return SplitBareIpv6(text);
  }
  Parts parts{.address = text};
  parts.ports = CutAt(parts.address, ':');
  parts.prefix = CutAt(parts.address, '/');
  return parts;
}

bool HasLeadingZero(std::string_view number) { return number.size() > 1 && number[0] == '0'; }

bool HasOctalLookingPart(std::string_view address) {
  if (address.find('.') == kNone) return false;
  std::optional<std::string_view> rest = address.substr(address.rfind(':') + 1);
  while (rest) {
    std::string_view part = *rest;
    rest = CutAt(part, '.');
    if (HasLeadingZero(part) && part.find_first_not_of(kDigits) == kNone) return true;
  }
  return false;
}

std::string_view WhyNotAnAddress(const Parts& parts) {
  const auto has = [&](std::string_view any) { return parts.address.find_first_of(any) != kNone; };
  if (parts.address.empty()) return "the address is missing; 0.0.0.0/0 and [::]/0 mean any";
  if (has("%")) return "an address cannot have a zone";
  if (has("*")) return "an address cannot have a wildcard; write a network, as in 10.1.0.0/16";
  if (HasOctalLookingPart(parts.address)) {
    return "the address has a leading zero, which some programs read as octal";
  }
  if (parts.ipv6) return has(":") ? "it is not an IPv6 address" : "brackets are only for IPv6";
  if (std::ranges::any_of(parts.address, [](char c) { return c >= 'A' && c <= 'z'; })) {
    return "host names are only for net:connect; write an IP address";
  }
  if (has("-")) return "address ranges are not supported; write a network, as in 10.1.0.0/16";
  return "an IPv4 address is four numbers from 0 to 255";
}

Result<uint64_t> ParseNumber(std::string_view what, std::string_view text, uint64_t least,
                             uint64_t most) {
  const std::optional<uint64_t> number = ParseUnsigned(text);
  if (number && HasLeadingZero(text)) {
    return Fail(Code::kBadScope, "the {} {} has a leading zero", what, Quote(text));
  }
  if (!number || *number < least || *number > most) {
    return Fail(Code::kBadScope, "the {} {} is not a number from {} to {}", what, Quote(text),
                least, most);
  }
  return *number;
}

Result<uint16_t> ParsePort(std::string_view text) {
  if (text == "0" || text == "*") {
    return Fail(Code::kBadScope, "{} is not a port; leave the port out to mean every port", text);
  }
  CF_ASSIGN(const uint64_t port, ParseNumber("port", text, 1, UINT16_MAX));
  return static_cast<uint16_t>(port);
}

uint8_t AddressBits(const NetScope& scope) { return scope.ipv6 ? 128 : 32; }

Result<> CheckNoHostBits(const NetScope& scope) {
  NetScope network = scope;
  for (unsigned bit = scope.prefix; bit < AddressBits(scope); ++bit) {
    network.address[bit / 8] &= ~(0x80U >> bit % 8);
  }
  if (network == scope) return {};
  NetScope host = scope;
  host.prefix = AddressBits(scope);
  return Fail(Code::kBadScope, "it is ambiguous: write {} for the network, or {} for one address",
              FormatNet(network), FormatNet(Unmapped(host)));
}

}  // namespace

Result<Ports> ParsePorts(std::string_view text) {
  const std::optional<std::string_view> last = CutAt(text, '-');
  Ports ports;
  CF_ASSIGN(ports.first, ParsePort(text));
  CF_ASSIGN(ports.last, ParsePort(last.value_or(text)));
  if (ports.first <= ports.last) return ports;
  return Fail(Code::kBadScope, "the port range is reversed; write {}-{}", ports.last, ports.first);
}

NetScope Unmapped(NetScope scope) {
  constexpr std::array<uint8_t, 12> kMapped = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  const auto bytes = scope.address;
  if (scope.ipv6 && scope.prefix >= 96 &&
      std::equal(kMapped.begin(), kMapped.end(), bytes.begin())) {
    scope.ipv6 = false;
    scope.address = {bytes[12], bytes[13], bytes[14], bytes[15]};
    scope.prefix -= 96;
  }
  return scope;
}

Result<NetScope> ParseNet(std::string_view text) {
  if (text.find_first_of(" \t,") != kNone) {
    return Fail(Code::kBadScope,
                "it holds a space or a comma; a scope is one network and one range");
  }
  CF_ASSIGN(const Parts parts, Split(text));
  NetScope scope{.ipv6 = parts.ipv6};
  if (!ReadAddress(parts.ipv6, parts.address, scope.address)) {
    return Fail(Code::kBadScope, "{}", WhyNotAnAddress(parts));
  }
  scope.prefix = AddressBits(scope);
  if (parts.prefix) {
    CF_ASSIGN(const uint64_t bits, ParseNumber("prefix length", *parts.prefix, 0, scope.prefix));
    scope.prefix = static_cast<uint8_t>(bits);
  }
  CF_ASSIGN(const Ports ports, parts.ports ? ParsePorts(*parts.ports) : Ports());
  scope.first_port = ports.first;
  scope.last_port = ports.last;
  scope = Unmapped(scope);
  CF_TRY(CheckNoHostBits(scope));
  return scope;
}

std::string FormatNet(const NetScope& scope) {
  std::array<char, 80> text{};
  char* end = text.data();
  const auto append = [&](char before, uint16_t number) {
    if (end != text.data()) *end++ = before;
    end = std::to_chars(end, end + sizeof("65535"), number).ptr;
  };
  if (scope.ipv6) {
    *end++ = '[';
    end += std::strlen(inet_ntop(AF_INET6, scope.address.data(), end, INET6_ADDRSTRLEN));
    *end++ = ']';
  } else {
    for (size_t i = 0; i < 4; ++i) append('.', scope.address[i]);
  }
  if (scope.prefix != AddressBits(scope)) append('/', scope.prefix);
  if (scope.first_port != 0 || scope.last_port != UINT16_MAX) {
    append(':', scope.first_port);
    if (scope.last_port != scope.first_port) append('-', scope.last_port);
  }
  return {text.data(), end};
}

}  // namespace capfence
