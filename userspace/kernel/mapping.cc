#include "kernel/mapping.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

#include "base/fd.h"

namespace capfence {
namespace {

constexpr size_t kPageBytes = CF_PAGE_RULES * sizeof(cf_rule);
static_assert(kPageBytes % 4096 == 0, "the pages must meet in our memory");

}  // namespace

void Unmapper::operator()(std::byte* memory) const { munmap(memory, bytes); }

Result<Mapping> MapMemory(int map_fd, size_t bytes, size_t offset, bool writable) {
  void* memory = mmap(nullptr, bytes, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, map_fd,
                      static_cast<off_t>(offset));
  if (memory == MAP_FAILED) return FailErrno("map a BPF map into memory");
  return Mapping(static_cast<std::byte*>(memory), {bytes});
}

Result<uint32_t> MaxEntries(int map_fd) {
  bpf_map_info info{};
  uint32_t length = sizeof(info);
  if (bpf_obj_get_info_by_fd(map_fd, &info, &length) != 0) return FailErrno("read a map's size");
  return info.max_entries;
}

Result<RulePages> RulePages::Open(int map_fd, PageTypes types) {
  CF_ASSIGN(const uint32_t most, MaxEntries(map_fd));
  void* range = mmap(nullptr, most * kPageBytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (range == MAP_FAILED) return FailErrno("make room for the map cf_rules");
  RulePages pages;
  pages.map_fd_ = map_fd;
  pages.types_ = types;
  pages.range_ = Mapping(static_cast<std::byte*>(range), {most * kPageBytes});
  for (uint32_t id = 0; bpf_map_lookup_elem(map_fd, &pages.pages_, &id) == 0; ++pages.pages_) {
    const Fd page(bpf_map_get_fd_by_id(id));
    if (!page) return FailErrno("open a page of the map cf_rules");
    CF_TRY(pages.MapNext(page.get()));
  }
  if (errno != ENOENT) return FailErrno("read the map cf_rules");
  return pages;
}

Result<> RulePages::Grow(size_t count) {
  const bpf_map_create_opts options{.sz = sizeof(options),
                                    .btf_fd = static_cast<uint32_t>(types_.btf_fd),
                                    .btf_key_type_id = types_.key,
                                    .btf_value_type_id = types_.value,
                                    .map_flags = BPF_F_MMAPABLE};
  for (; entries().size() < count; ++pages_) {
    const Fd page(bpf_map_create(BPF_MAP_TYPE_ARRAY, "cf_rule_page", sizeof(uint32_t),
                                 sizeof(cf_rule), CF_PAGE_RULES, &options));
    if (!page) return FailErrno("add a page to the map cf_rules");
    CF_TRY(MapNext(page.get()));
    const int fd = page.get();
    if (bpf_map_update_elem(map_fd_, &pages_, &fd, BPF_ANY) != 0) {
      return FailErrno("add a page to the map cf_rules");
    }
  }
  return {};
}

Result<> RulePages::MapNext(int page_fd) {
  if ((pages_ + 1) * kPageBytes > range_.get_deleter().bytes) {
    return Fail(Code::kLimit, "the kernel map cf_rules is full");
  }
  if (mmap(range_.get() + pages_ * kPageBytes, kPageBytes, PROT_READ | PROT_WRITE,
           MAP_SHARED | MAP_FIXED, page_fd, 0) == MAP_FAILED) {
    return FailErrno("map a page of cf_rules into memory");
  }
  return {};
}

}  // namespace capfence
