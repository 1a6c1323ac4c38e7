// The daemon's pinned arrays, as untagged root can map them.
#pragma once

#include <bpf/bpf.h>
#include <capfence/maps.h>

#include <span>
#include <string>

#include "kernel/maps.h"
#include "tests/guest/harness/daemon.h"

namespace capfence::test {

// A child that is forked later keeps the mapping, also inside a sandbox.
template <typename Entry>
class Pinned {
 public:
  enum class Access { kRead, kWrite };

  Pinned(const Daemon& daemon, const std::string& name, Access access = Access::kRead) {
    const std::string path = daemon.pin_dir() + "/" + name;
    const Fd map(Checked(bpf_obj_get(path.c_str()), "open " + path));
    size_ = Checked(MaxEntries(map.get()));
    memory_ = Checked(MapMemory(map.get(), size_ * sizeof(Entry), 0, access == Access::kWrite));
  }

  std::span<Entry> entries() const { return {reinterpret_cast<Entry*>(memory_.get()), size_}; }

 private:
  size_t size_ = 0;
  Mapping memory_;
};

}  // namespace capfence::test
