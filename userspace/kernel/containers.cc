#include "kernel/containers.h"

#include <bpf/bpf.h>

#include <csignal>

#include "kernel/maps.h"

namespace capfence {

ContainerTable::ContainerTable(const Programs& programs) : programs_(programs) {
  for (const uint32_t number : KeysOf<uint32_t>(fd())) {
    cf_container entry{};
    if (bpf_map_lookup_elem(fd(), &number, &entry) == 0)
      all_[number] = {entry.handle, entry.network, static_cast<int>(entry.pid)};
  }
  DropEnded();
}

int ContainerTable::fd() const { return programs_.MapFd("cf_containers"); }

// A process that outlives its container keeps the number. Numbers are random, so a later
// container is unlikely to get it.
Result<uint32_t> ContainerTable::Add(const Container& container,
                                     const std::vector<std::string>& own_paths) {
  cf_container entry{container.handle, container.network, static_cast<uint32_t>(container.pid)};
  for (const std::string& path : own_paths) {
    CF_ASSIGN(entry.roots[entry.count], programs_.Identify(path));
    ++entry.count;
  }
  while (true) {
    const auto number = static_cast<uint32_t>(1 + RandomNumber() % CF_LAST_CONTAINER);
    if (bpf_map_update_elem(fd(), &number, &entry, BPF_NOEXIST) == 0) {
      all_[number] = container;
      return number;
    }
    if (errno == E2BIG) return Fail(Code::kLimit, "the host has as many containers as it can");
    if (errno != EEXIST) return FailErrno("add to cf_containers");
  }
}

// The runtime waits for this, so no hook adds to the entry meanwhile.
Result<> ContainerTable::Update(uint32_t number, const Container& container) {
  cf_container entry{};
  if (bpf_map_lookup_elem(fd(), &number, &entry) != 0) return FailErrno("read cf_containers");
  entry.network = container.network;
  entry.pid = container.pid;
  if (bpf_map_update_elem(fd(), &number, &entry, BPF_EXIST) != 0)
    return FailErrno("write to cf_containers");
  all_[number] = container;
  return {};
}

void ContainerTable::DropEnded() {
  std::erase_if(all_, [&](const auto& entry) {
    return kill(entry.second.pid, 0) != 0 && errno == ESRCH &&
           bpf_map_delete_elem(fd(), &entry.first) == 0;
  });
}

}  // namespace capfence
