#include "kernel/mapping.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

namespace capfence {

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

}  // namespace capfence
