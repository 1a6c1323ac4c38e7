// cf_containers: the containers that are running, by the numbers that their tasks carry.
#pragma once

#include <capfence/containers.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "graph/model.h"

namespace capfence {

class Programs;

struct Container {
  uint64_t handle = 0;
  uint64_t network = 0;
  int pid = 0;  // Its runtime's, until it has a first process of its own.

  SandboxId sandbox() const { return handle >> CF_SLOT_BITS; }
};
using Containers = std::map<uint32_t, Container>;

// For a number in a request. One that is out of range becomes one that no container has.
inline uint32_t ContainerNumber(std::optional<uint64_t> number) {
  if (!number) return 0;
  return *number == 0 || *number > CF_LAST_CONTAINER ? UINT32_MAX : static_cast<uint32_t>(*number);
}

// The rest of an entry's room is for what its runtime mounts.
inline constexpr size_t kMostOwnPaths = 16;

class ContainerTable {
 public:
  explicit ContainerTable(const Programs& programs);  // With those of an earlier daemon.

  const Containers& all() const { return all_; }
  // A mount of one of `own_paths` is the container's own.
  Result<uint32_t> Add(const Container& container, const std::vector<std::string>& own_paths);
  Result<> Update(uint32_t number, const Container& container);
  void DropEnded();

 private:
  int fd() const;

  const Programs& programs_;
  Containers all_;
};

}  // namespace capfence
