// The text of each kind of scope. An error gives only the cause: ParseScope adds the text.
#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "policy/scope.h"

namespace capfence {

inline constexpr std::string_view kAnyDepth = "**/";

Result<NetScope> ParseNet(std::string_view text);
std::string FormatNet(const NetScope& scope);

struct Ports {
  uint16_t first = 0;
  uint16_t last = UINT16_MAX;
};
Result<Ports> ParsePorts(std::string_view text);  // What follows the colon.

// Whether `text` is meant for a host name rather than for an address.
bool LooksLikeHost(std::string_view text);
Result<HostScope> ParseHost(std::string_view text);
std::string FormatHost(const HostScope& scope);

// `scope` as IPv4 if it lies within ::ffff:0:0/96, and otherwise as it is.
NetScope Unmapped(NetScope scope);

Result<PathScope> ParsePath(std::string_view text);
Result<PathScope> ParsePrefix(std::string_view text);  // It ends with "*".
std::string FormatName(const NameScope& scope);
Result<NameScope> ParseName(std::string_view name);          // What follows "**/".
Result<AbstractScope> ParseAbstract(std::string_view name);  // What follows "@".

}  // namespace capfence
