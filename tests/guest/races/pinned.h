// The daemon's pinned arrays, as untagged root can map them.
#pragma once

#include <bpf/bpf.h>
#include <capfence/maps.h>

#include <algorithm>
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

// The entries of cf_rules that are not free.
inline size_t RulesInUse(const Daemon& daemon) {
  const Fd map(Checked(bpf_obj_get((daemon.pin_dir() + "/cf_rules").c_str()), "open cf_rules"));
  const RulePages pages = Checked(RulePages::Open(map.get()));
  return std::ranges::count_if(pages.entries(),
                               [](const cf_rule& rule) { return rule.key.words[0] != 0; });
}

}  // namespace capfence::test
