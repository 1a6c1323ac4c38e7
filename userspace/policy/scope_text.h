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

inline constexpr uint16_t kHttpsPort = 443;
// A rule: "METHOD https://HOST[:PORT]/PATH", or "*" for every request.
Result<HttpScope> ParseHttp(std::string_view text);
// One request, in the same form. Its path may be one that no rule can name.
Result<HttpScope> ParseHttpRequest(std::string_view text);
std::string FormatHttp(const HttpScope& scope);

// `scope` as IPv4 if it lies within ::ffff:0:0/96, and otherwise as it is.
NetScope Unmapped(NetScope scope);

// A path, a prefix "PATH*", a name at any depth "**/NAME", or an abstract socket "@NAME".
Result<Scope> ParsePlace(Class cls, std::string_view text, Use use);
std::string FormatName(const NameScope& scope);

}  // namespace capfence
