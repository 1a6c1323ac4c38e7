#include "kernel/guard.h"

#include <bpf/bpf.h>
#include <sys/stat.h>

#include <bit>
#include <map>

namespace capfence {
namespace {

using InodeKey = std::array<uint64_t, 2>;

Result<std::map<InodeKey, cf_guard>> Survey(const Programs& programs,
                                            const std::vector<std::string>& folders) {
  std::map<InodeKey, cf_guard> guards;
  for (const std::string& folder : folders) {
    for (std::string path = folder; !path.empty(); path.resize(path.rfind('/'))) {
      CF_ASSIGN(const cf_inode_id inode, programs.Identify(path));
      cf_guard& guard = guards[std::bit_cast<InodeKey>(inode)];
      guard = std::max(guard, path == folder ? CF_PRIVATE : CF_IMMOVABLE);
    }
  }
  return guards;
}

}  // namespace

Result<> GuardFolders(const Programs& programs, cf_config& config,
                      const std::vector<std::string>& folders, Earlier earlier) {
  const bool keep = earlier == Earlier::kKept;
  CF_ASSIGN(const auto guards, Survey(programs, folders));
  const int map = programs.MapFd("cf_guarded");
  uint64_t bits = keep ? config.private_bits : 0;
  for (const auto& [key, guard] : guards) {
    cf_guard known{};
    bpf_map_lookup_elem(map, &key, &known);
    if ((keep ? known < guard : known != guard) &&
        bpf_map_update_elem(map, &key, &guard, BPF_ANY) != 0) {
      return FailErrno("guard the daemon's folders");
    }
    if (guard == CF_PRIVATE) bits |= uint64_t{1} << std::bit_cast<cf_inode_id>(key).number % 64;
  }
  AtomicStore(config.private_bits, bits);
  for (const InodeKey& key : KeysOf<InodeKey>(map)) {
    if (!keep && !guards.contains(key)) bpf_map_delete_elem(map, &key);
  }
  struct stat host{};
  if (stat("/proc/1/ns/mnt", &host) != 0) return FailErrno("read /proc/1/ns/mnt");
  AtomicStore(config.host_namespace, static_cast<uint32_t>(host.st_ino));
  std::atomic_ref(config.generation).fetch_add(1);
  return {};
}

}  // namespace capfence
