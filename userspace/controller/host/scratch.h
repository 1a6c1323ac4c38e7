// The folders behind --scratch: one for each sandbox, which holds its `home` and its `tmp`.
#pragma once

#include <chrono>
#include <future>
#include <list>
#include <set>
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
  ScratchFolders(ScratchFolders&&) = default;
  ~ScratchFolders();

  // Makes a folder, and adds it and its grants to `request`. A child's is within its parent's, so
  // that the grants can be delegated, and belongs to `owner`.
  Result<> Provide(NewSandbox& request, const Owner& owner) const;

  // Removes a folder on another thread, since it can hold any number of files. Only a few run at
  // once: the rest wait for a later call of either.
  void Remove(const std::string& folder);
  void AwaitRemovals(std::chrono::milliseconds patience);

 private:
  void StartRemoval(const std::string& folder);

  std::string parent_;
  std::set<std::string> waiting_;
  std::list<std::future<void>> removals_;
};

}  // namespace capfence
