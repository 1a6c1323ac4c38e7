// What a rule or a capability applies to, and its text.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/paths.h"
#include "policy/class.h"

namespace capfence {

// All of a class that takes no scope.
struct WholeScope {
  auto operator<=>(const WholeScope&) const = default;
};

// A network and a range of ports. An IPv4-mapped address is always held as IPv4, and no IPv6
// scope, not even [::]/0, covers one.
struct NetScope {
  bool ipv6 = false;
  std::array<uint8_t, 16> address{};  // IPv4 fills the first four. Zero past the prefix.
  uint8_t prefix = 0;
  uint16_t first_port = 0;
  uint16_t last_port = UINT16_MAX;
  auto operator<=>(const NetScope&) const = default;
};

// A host name and a range of ports. With `beneath` it stands for the
// names at any depth beneath, and not for `name` itself. "*" is all names.
struct HostScope {
  std::string name;  // In lower case, with no trailing dot. Empty for "*".
  bool beneath = false;
  uint16_t first_port = 0;
  uint16_t last_port = UINT16_MAX;
  auto operator<=>(const HostScope&) const = default;
};

// A place and all beneath it: raw bytes, absolute, with no empty, "." or ".." component.
// With `prefix`, written "path*", also each place in its folder whose name starts as its own does.
struct PathScope {
  std::string path;
  bool prefix = false;
  auto operator<=>(const PathScope&) const = default;
};

// "**/name": every path that has this component. It can only exclude. A star in the name, as in
// "**/id_*.pem", is stored as a slash, which no real name can contain.
struct NameScope {
  std::string name;
  bool is_pattern() const { return name.find('/') != std::string::npos; }
  // What is before the star, and what is after it. Without one, each is the whole name.
  std::string_view start() const { return std::string_view(name).substr(0, name.find('/')); }
  std::string_view end() const { return std::string_view(name).substr(name.find('/') + 1); }
  auto operator<=>(const NameScope&) const = default;
};

// "@name": one abstract Unix socket, in raw bytes. "@*" is all of them.
struct AbstractScope {
  bool any = false;
  std::string name;
  auto operator<=>(const AbstractScope&) const = default;
};

// One secret, or with no name every secret.
struct SecretScope {
  std::string name;
  auto operator<=>(const SecretScope&) const = default;
};

// HTTPS requests for a path and all beneath it. policy/url_path.h has the two readings of a path.
struct HttpScope {
  std::string method;  // In upper case. Empty for any.
  HostScope host;      // With one port, or all.
  std::string path = "/";
  std::optional<std::string> loose_path = "/";  // Only a request can have none.
  auto operator<=>(const HttpScope&) const = default;
};

using Scope = std::variant<WholeScope, NetScope, PathScope, NameScope, AbstractScope, HostScope,
                           SecretScope, HttpScope>;

inline constexpr std::string_view kLocalhost = "localhost";

enum class Use : uint8_t { kAllow, kExclude };

// Fails with `bad_scope`. Paths and names may hold \xNN (base/text.h).
Result<Scope> ParseScope(Class cls, std::string_view text, Use use);

// Refuses a new exclusion that still has "$HOME" or "~" in it, since that would hide nothing.
Result<> CheckUnexpanded(std::string_view text);

// The canonical text, which parses back to `scope`, in valid UTF-8. Empty for WholeScope.
std::string FormatScope(const Scope& scope);

// The scope text that names exactly the bytes of `path`: whatever ParseScope would take for a glob,
// an escape or a stray space is written as \xNN. It checks and cleans nothing.
std::string PathScopeText(std::string_view path);

// ParseScope for the raw bytes of a path. Fails with `bad_scope`.
Result<PathScope> MakePathScope(std::string_view path);

// Resolves the symlinks of `scope`, and appends the result. For an exclusion it also appends the
// path as it reads at each link on the way, so that a sandbox can't replace one of those links.
// With no `follow`, the path is taken as written.
Result<> AddResolved(Scope scope, Use use, const LinkFollower& follow, std::vector<Scope>& scopes);

// For the name localhost, its IPv4 and IPv6 addresses at the same ports. Any other scope stands for
// itself.
std::vector<Scope> WithLoopbackForLocalhost(Scope scope);

// "CLASS=SCOPE", or "CLASS" alone for a class that takes no scope.
struct Grant {
  Class cls;
  Scope scope;
  bool operator==(const Grant&) const = default;
};
Result<Grant> ParseGrant(std::string_view text);
std::string FormatGrant(const Grant& grant);

// The grant that would allow exactly the `class` and `object` of an audit record. Nothing if the
// object can't be granted, such as a memfd or a path that was cut short.
std::optional<Grant> GrantFor(std::string_view class_name, std::string_view object);

}  // namespace capfence
