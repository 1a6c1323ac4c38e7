// Plans the binding of tap devices to a sandbox.
#pragma once

#include "graph/graph.h"

namespace capfence {

inline constexpr size_t kMostTapsOfSandbox = 8;
inline constexpr size_t kMostAddressesOfTap = 16;

// These fail with `bad_request`.
Result<> CheckDeviceName(std::string_view name);
Result<NetScope> ParseGuestAddress(std::string_view text);  // IPv6 needs no brackets.
Result<uint64_t> ParseMac(std::string_view text);

std::string FormatMac(uint64_t mac);
std::vector<std::string> FormatAddresses(const Tap& tap);

// It adds a tap, or replaces the sandbox's binding of that device.
Result<Change> PlanBindTap(const Graph& graph, const Principal& actor, const Sandbox& sandbox,
                           const Tap& tap);
// With no device, it ends all of the sandbox's bindings.
Result<Change> PlanUnbindTap(const Graph& graph, const Principal& actor, const Sandbox& sandbox,
                             const Tap& tap);

}  // namespace capfence
