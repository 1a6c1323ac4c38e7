// The tagged tasks that are running, and the processes that sandboxes end with.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/fd.h"
#include "graph/model.h"

namespace capfence {

struct TaggedTask {
  int pid = 0;  // Of its process.
  SandboxId sandbox = 0;
  EpochNumber filter_epoch = 0;
  bool enforced = true;
  int tid = 0;
};

// All that one pass of an iterator writes.
Result<std::string> ReadIterator(int link);

// `lister` is the link of cf_list_tasks. Unlike its pin, that can't be taken from us.
Result<std::vector<TaggedTask>> ListTasks(int lister);
Result<std::vector<TaggedTask>> ListTasks(const std::string& pinned_path);

// Sends SIGKILL to every process of the sandboxes that `doomed` picks, and never to one that has
// since been given the same pid.
Result<> KillTasks(int lister, const std::function<bool(SandboxId)>& doomed);

Result<ProcessId> IdentifyProcess(int pid);

Fd OpenProcess(int pid);  // A pidfd, which becomes readable when the process exits.

}  // namespace capfence
