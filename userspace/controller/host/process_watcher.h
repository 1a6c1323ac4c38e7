#pragma once

#include <map>
#include <vector>

#include "base/fd.h"
#include "graph/model.h"

namespace capfence {

// Watches the processes that sandboxes end with.
class ProcessWatcher {
 public:
  static Result<ProcessWatcher> Create();

  int fd() const { return poller_.get(); }  // Readable when one has exited.

  // A sandbox has ended once each of its processes has.
  Result<> Watch(SandboxId sandbox, const ProcessId& process);
  void Unwatch(SandboxId sandbox);

  // Each is reported until it is unwatched.
  std::vector<SandboxId> Ended();

 private:
  Fd poller_;
  std::multimap<SandboxId, Fd> running_;
  std::vector<SandboxId> ended_;
};

}  // namespace capfence
