// Plans the adding, rotating and removing of secrets, and the grants that come with one.
#pragma once

#include <span>

#include "graph/held_secrets.h"
#include "graph/vault.h"

namespace capfence {

struct NewSecret {
  std::string name;
  std::vector<std::string> hosts;
  std::optional<std::string> variable;  // None: the name, in capitals.
  std::string value;
  std::optional<ProcessId> ends_with;
};

Result<Change> PlanAddSecret(const Graph& graph, const Vault& vault, const Principal& actor,
                             const NewSecret& request, BootTime now);
Result<Change> PlanRotateSecret(const Graph& graph, const Vault& vault, const Principal& actor,
                                std::string_view name, std::string_view value, BootTime now);
// It revokes each capability that names the secret, so that none serves a later one of that name.
Result<Change> PlanRemoveSecret(const Graph& graph, const Principal& actor, std::string_view name);

// Appends what `--secret` grants: secret:use, and net:connect to each host for which `grants` has
// no rule of net:http. A child whose parent has only such rules for a host gets those.
Result<> AddGrantsOfSecrets(const Graph& graph, uint32_t owner, const Sandbox* parent,
                            const std::vector<std::string>& names, std::vector<Grant>& grants,
                            BootTime now);

// Whether each secret that `added` names exists, and `holder` has room for it.
Result<> CheckSecretsIn(const Graph& graph, const Sandbox& holder,
                        std::span<const Capability> added);

}  // namespace capfence
