// BPF arrays, mapped into our memory.
#pragma once

#include <capfence/maps.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/error.h"

namespace capfence {

struct Unmapper {
  size_t bytes = 0;
  void operator()(std::byte* memory) const;
};
using Mapping = std::unique_ptr<std::byte, Unmapper>;

Result<Mapping> MapMemory(int map_fd, size_t bytes, size_t offset, bool writable);
Result<uint32_t> MaxEntries(int map_fd);

// What a new page is described with, for bpftool.
struct PageTypes {
  int btf_fd = -1;
  uint32_t key = 0;
  uint32_t value = 0;
};

// cf_rules as one array. The kernel has it in pages, made as they are needed, so that high limits
// cost nothing until they are approached.
class RulePages {
 public:
  // Maps the pages that there are. For Grow, `map_fd` and the types must stay open.
  static Result<RulePages> Open(int map_fd, PageTypes types = {});
  RulePages() = default;
  // Over memory that has all its pages already, and no map behind it.
  explicit RulePages(Mapping memory)
      : range_(std::move(memory)), pages_(capacity() / CF_PAGE_RULES) {}

  // Makes sure that the first `count` entries exist. Adding a page waits for the running hooks.
  Result<> Grow(size_t count);

  size_t capacity() const { return range_.get_deleter().bytes / sizeof(cf_rule); }
  // They never move.
  std::span<cf_rule> entries() const {
    return {reinterpret_cast<cf_rule*>(range_.get()), size_t{pages_} * CF_PAGE_RULES};
  }

 private:
  Result<> MapNext(int page_fd);

  int map_fd_ = -1;
  PageTypes types_;
  Mapping range_;
  uint32_t pages_ = 0;
};

}  // namespace capfence
