// Finds the calls that tagged tasks are in and their shared mappings, asks the hooks about them
// again, and interrupts the calls.
#pragma once

#include <chrono>
#include <vector>

#include "kernel/maps.h"

namespace capfence {

// For use by the thread that made it.
class Inspector {
 public:
  // It sees the sandboxes that a commit at `since` or later has touched, and those beneath them.
  Inspector(const Programs& programs, Fence since);
  Inspector(const Inspector&) = delete;
  Inspector& operator=(const Inspector&) = delete;
  ~Inspector();

  // The call that each task of those sandboxes is in.
  Result<std::vector<cf_use>> ListCalls() const { return List("cf_list_calls", 0); }
  // The mappings through which a task can write to a file. None if it has exited.
  Result<std::vector<cf_use>> ListMappings(uint32_t tid) const;
  // What the hooks would say now.
  cf_reason Judge(const cf_use& use) const;

 private:
  Result<std::vector<cf_use>> List(const char* program, uint32_t tid) const;

  const Programs& programs_;
  uint64_t thread_;
  int error_ = 0;
};

// Makes tasks leave the calls that they are waiting in. The kernel then starts each call again, so
// its hook judges it afresh, or ends it as a handled signal would. Returns once they have left, or
// at `deadline`.
void InterruptCalls(const std::vector<cf_use>& calls,
                    std::chrono::steady_clock::time_point deadline);

}  // namespace capfence
