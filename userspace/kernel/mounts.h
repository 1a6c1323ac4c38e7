// What a path means in a mount namespace, from its table alone: no file system is touched.
#pragma once

#include <set>
#include <string>
#include <tuple>
#include <vector>

namespace capfence {

class MountTable {
 public:
  explicit MountTable(std::string_view mountinfo);

  // For the path and each mount beneath it: the rest of the path, the device, and the place in that
  // file system. Empty if the table does not say.
  using Meaning = std::set<std::tuple<std::string, std::string, std::string>>;
  Meaning MeaningOf(const std::string& path) const;

 private:
  struct Mount {
    int id = 0;
    int parent = 0;
    std::string device;
    std::string root;
    std::string point;
  };

  const Mount* MountContaining(const std::string& path) const;

  std::vector<Mount> mounts_;
};

}  // namespace capfence
