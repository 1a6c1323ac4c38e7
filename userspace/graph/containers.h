// Chooses a container's sandbox, or says what one that is made for it holds.
#pragma once

#include "graph/sandboxes.h"

namespace capfence {

// From its annotations, and so not to be trusted. The policy's [containers] bounds them.
struct ContainerWishes {
  std::optional<std::string> sandbox, group;
  std::vector<std::string> profiles, connect, secrets;
};

struct NewContainer {
  std::string id;
  std::optional<std::string> kubernetes_namespace;
  ContainerWishes wishes;
  // Resolved paths of the host.
  PathScope root;
  std::vector<Scope> read_only, read_write, sockets;
};

Result<const Sandbox*> FindSandboxFor(const Graph& graph, const NewContainer& container);

struct ContainerSandbox {
  NewSandbox sandbox;
  bool base = true;
  std::vector<Scope> read_only;  // By its profiles, within its volumes.
};
Result<ContainerSandbox> DescribeSandboxFor(const Graph& graph, const NewContainer& container);

// A container's root is free to it, so it must hold nothing that the group's ceiling denies.
Result<> CheckContainerRoot(const Graph& graph, EpochNumber epoch, std::string_view group,
                            const PathScope& root);

// `ends_with` replaces the sandbox's, if it is given.
Change PlanStartContainer(const Graph& graph, const Principal& actor, const Sandbox& sandbox,
                          std::string_view id, int pid, const std::optional<ProcessId>& ends_with);

}  // namespace capfence
