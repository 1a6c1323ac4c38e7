// What a container's annotations may choose. Its image or its tenant may have written them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace capfence {

// No Kubernetes namespace has this name.
inline constexpr std::string_view kOtherContainers = "*";

struct ContainerRules {
  std::string group = "default";  // Of a sandbox that is made for a container which names none.
  // Names, each of which may end in a star.
  std::vector<std::string> groups, sandboxes, secrets;

  bool operator==(const ContainerRules&) const = default;
};

bool IsListed(std::string_view name, const std::vector<std::string>& patterns);

}  // namespace capfence
