// Stands in for what the hooks tell a tagged task. The guest cases ask the real ones.
#pragma once

namespace capfence {

class PretendInside {
 public:
  // That many connects fail with EBUSY, as those past a sandbox's rate do.
  explicit PretendInside(int busy_connects = 0);
  PretendInside(const PretendInside&) = delete;
  PretendInside& operator=(const PretendInside&) = delete;
  ~PretendInside();
};

}  // namespace capfence
