// The folders behind --scratch: one for each sandbox, which holds its `home` and its `tmp`.
#pragma once

#include <chrono>
#include <future>
#include <list>
#include <string>

#include "graph/sandboxes.h"

namespace capfence {

struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;
};

class ScratchFolders {
 public:
  explicit ScratchFolders(std::string parent) : parent_(std::move(parent)) {}

  // Makes a folder, and adds it and its grants to `request`. A child's is within its parent's, so
  // that the grants can be delegated, and belongs to `owner`.
  Result<> Provide(NewSandbox& request, const Owner& owner) const;

  // Removes a folder on a thread of its own, since it can hold any number of files.
  void Remove(const std::string& folder);
  void AwaitRemovals(std::chrono::milliseconds patience);

 private:
  std::string parent_;
  std::list<std::future<void>> removals_;
};

}  // namespace capfence
