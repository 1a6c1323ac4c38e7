// What the hooks would answer, worked out from the graph alone.
#pragma once

#include <optional>

#include "graph/graph.h"
#include "policy/reason.h"

namespace capfence {

struct Verdict {
  Class cls = Class::kFsRead;
  cf_reason reason = CF_ALLOWED;
  CapabilityId capability = 0;    // One of those that pass the most checks.
  bool grantable = false;         // Whether granting something could make it allowed.
  cf_reason policy = CF_ALLOWED;  // What a live capability would get.

  BootTime until = kNever;  // When time alone could change it, if it is allowed.

  bool allowed() const { return reason == CF_ALLOWED; }
};

// `object` is one endpoint, name or resolved path. With `by_name`, as for a disk, a capability
// counts only if that very path is one of its scopes.
Verdict Judge(const Graph& graph, const Sandbox& sandbox, Class cls, const Scope& object,
              bool by_name, BootTime now);

// For a connection to one host and port, which a rule of net:http is enough for. If the verdict has
// that class, the broker must judge each request. A host with no port stands for a look-up of its
// name, which any port is enough for.
Verdict JudgeHost(const Graph& graph, const Sandbox& sandbox, const HostScope& host, BootTime now);
// Whether the policy's net:http has a `deny` for this host.
bool DeniesRequestsTo(const Graph& graph, const Sandbox& sandbox, const HostScope& host);
// For one request, which net:connect to its host is enough for. But where a secret has the broker
// see the request, such a `deny` still stops it.
Verdict JudgeRequest(const Graph& graph, const Sandbox& sandbox, const HttpScope& request,
                     BootTime now);

// The denial of opening through the symlink at `link`, if a rule on names hides its own.
std::optional<Verdict> JudgeLink(const Graph& graph, const Sandbox& sandbox, Class cls,
                                 const PathScope& link, BootTime now);

}  // namespace capfence
