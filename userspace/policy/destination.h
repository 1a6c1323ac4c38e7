// What a connection is made to, and where a host name may lead.
#pragma once

#include <optional>

#include "policy/scope_set.h"

namespace capfence {

// One address or one name, and one port. For net:connect, an unspecified address becomes the
// loopback address that it reaches. Fails with `bad_scope`.
Result<Scope> ParseDestination(Class cls, std::string_view text);

inline constexpr uint16_t kHttpPort = 80;
// The same for the HOST[:PORT] of a URL or of a Host field.
Result<Scope> ParseAuthority(std::string_view text, uint16_t default_port);
uint16_t PortOf(const Scope& destination);

// The loopback, private, link-local or otherwise special network that `address` is in, if any.
std::optional<NetScope> InternalNetworkOf(const NetScope& address);

// Whoever controls a name's records must not reach the host or its neighbours by it. So a name may
// lead to an internal address only by a rule that is within that network, and never to a denied
// one. Each of the host's `own` addresses that is public counts as a network by itself.
bool MayLeadTo(const ScopeSet& ceiling, const NetScope& address, const ScopeSet& own);

}  // namespace capfence
