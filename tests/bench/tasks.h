// A real process in each sandbox, which makes calls on request. They talk through shared memory,
// so thousands of them need no descriptors.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <vector>

#include "tests/guest/harness/sockets.h"

namespace capfence::test {

class Tasks {
 public:
  using Action = long (*)(Address);

  explicit Tasks(size_t count);
  Tasks(const Tasks&) = delete;
  Tasks& operator=(const Tasks&) = delete;
  ~Tasks();

  // `confine` runs in the new process, and throws if it fails.
  void Start(size_t task, const std::function<void()>& confine);
  bool IsRunning(size_t task) const { return pids_[task] != 0; }

  // Gives 0 or the errno, or nothing if the task died instead.
  std::optional<int> Run(size_t task, Action action, Address peer = {});
  // Finds the tasks that died while they were idle.
  void CallTheRoll();

  // By the signal that ended them.
  const std::map<int, size_t>& deaths() const { return deaths_; }

 private:
  struct Mailbox;

  [[noreturn]] void Serve(size_t task, const std::function<void()>& confine);

  std::span<Mailbox> mailboxes_;
  std::vector<pid_t> pids_;
  std::map<int, size_t> deaths_;
};

}  // namespace capfence::test
