// What goes into the audit log, and the interface that takes it there.
#pragma once

#include <string>
#include <vector>

#include "graph/model.h"

namespace capfence {

struct Event {
  std::string name;
  Fence fence = 0;
  BootTime time = 0;
  std::vector<Fact> facts;          // In valid UTF-8, and never a token.
  uint64_t commit_nanoseconds = 0;  // 0 unless this run of the daemon made it as a commit.
};

class EventSink {
 public:
  virtual ~EventSink() = default;
  virtual void Add(const Event& event) = 0;
  virtual void Skip(const Event& /*event*/) {}  // It happened, but there is no room to record it.
  // Whether all that was added is written. If not, it is kept for the next call.
  virtual bool Flush() = 0;
  virtual size_t waiting_bytes() const = 0;
  // Of the latest event, which may be from before a restart. Events are numbered with no holes.
  virtual uint64_t last_seq() const = 0;
  virtual Fence last_fence() const = 0;
};

}  // namespace capfence
