// The folders behind --scratch: one for each sandbox, which holds its `home` and its `tmp`.
#pragma once

#include <chrono>
#include <future>
#include <list>
#include <map>
#include <string>

#include "graph/sandboxes.h"

namespace capfence {

struct Owner {
  uid_t uid = 0;
  gid_t gid = 0;
};

class ScratchFolders {
 public:
  // `spare` is for launchers that have other mounts at `parent`, as under systemd's PrivateTmp=.
  explicit ScratchFolders(std::string parent, std::string spare = "")
      : parent_(std::move(parent)), spare_(std::move(spare)) {}
  ScratchFolders(ScratchFolders&&) = default;
  ~ScratchFolders();

  // Makes a folder, and adds it and its grants to `request`. A child's is within its parent's, so
  // that the grants can be delegated, and belongs to `owner`.
  Result<> Provide(NewSandbox& request, const Owner& owner, bool sees_parent = true) const;
  bool IsSeenBy(int pid) const;

  // Removes a folder on another thread, since it can hold any number of files. Only a few run at
  // once: the rest wait for a later call of either.
  // `user` is its sandbox's owner.
  void Remove(const std::string& folder, uint32_t user = 0);
  void AwaitRemovals(std::chrono::milliseconds patience);

 private:
  void StartRemoval(const std::string& folder, uint32_t user);

  std::string parent_;
  std::string spare_;
  std::map<std::string, uint32_t> waiting_;
  std::list<std::future<void>> removals_;
};

}  // namespace capfence
