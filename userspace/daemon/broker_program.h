// Starts processes of capfence-broker, and reaps them.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/fd.h"

namespace capfence {

class BrokerProgram {
 public:
  BrokerProgram();

  // The new process gets `fds` as 3 and up, and no others but the standard ones.
  Result<pid_t> Start(std::vector<std::string> words, const std::vector<int>& fds);
  void Reap();
  // Until it is reaped, its pid can be no other process's.
  bool IsUnreaped(pid_t pid) const { return children_.contains(pid); }

 private:
  std::string path_;
  Fd file_;  // Kept open, since an upgrade may put another build at that path.
  std::set<pid_t> children_;
};

}  // namespace capfence
