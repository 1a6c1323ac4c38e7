// Says which secrets a sandbox holds.
#pragma once

#include "graph/graph.h"

namespace capfence {

// Each once. Those of live capabilities come first, the newest first among them.
enum class Holding : uint8_t { kLive, kLiveOrDead };
std::vector<const Secret*> SecretsOf(const Graph& graph, const Sandbox& sandbox, Holding holding,
                                     BootTime now);

// Those for which the broker ends its TLS to this host and port. One that it has lost counts, since
// a reply could still have the value.
std::vector<const Secret*> SecretsFor(const Graph& graph, const Sandbox& sandbox,
                                      const HostScope& host, BootTime now);

// Whether the broker may have to end TLS for the sandbox: it holds a secret or a rule of net:http,
// or once did, or a sandbox above it could give it one.
bool NeedsAuthority(const Graph& graph, const Sandbox& sandbox);

}  // namespace capfence
