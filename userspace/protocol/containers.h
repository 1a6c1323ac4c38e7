// What capfence-runtime tells the daemon of a container.
#pragma once

#include "protocol/common.h"

namespace capfence::protocol {

struct ContainerRequest {
  std::string id, root;
  std::optional<std::string> kubernetes_namespace, sandbox, group;
  Strings profiles, connect, secrets, read_only, read_write, sockets, own_files;
};
CF_DESCRIBE(ContainerRequest, (),
            (id, root, kubernetes_namespace, sandbox, group, profiles, connect, secrets, read_only,
             read_write, sockets, own_files),
            {"id", "Its runtime's name for it."}, {"root", "The host's path of its root."},
            {"sandbox",
             "This and the next four are from its annotations, and the policy's [containers] must "
             "allow them."},
            {"read_only", "This and the next two are the host's paths of its volumes."},
            {"own_files", "Those that its engine made for it, such as its /etc/hosts."})

struct CreatedContainer {
  uint64_t container = 0;
  std::string sandbox;
};
CF_DESCRIBE(CreatedContainer, (), (container, sandbox), {"container", "Its number."})

struct StartContainerRequest {
  uint64_t container = 0, pid = 0;
  std::string id;
};
CF_DESCRIBE(StartContainerRequest, (), (container, pid, id), {"pid", "Of its first process."})

struct StartedContainer {
  uint64_t fence = 0;
};
CF_DESCRIBE(StartedContainer, (), (fence))

inline constexpr Operation<ContainerRequest, CreatedContainer> kCreateContainer{
    "POST", "/v1/containers", "createContainer",
    "For capfence-runtime: find or make a container's sandbox"};
inline constexpr Operation<StartContainerRequest, StartedContainer> kStartContainer{
    "POST", "/v1/containers/start", "startContainer",
    "For capfence-runtime: a container has its first process"};

}  // namespace capfence::protocol
