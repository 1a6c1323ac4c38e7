#include "kernel/host_setup.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <bit>
#include <cstdio>
#include <map>

namespace capfence {
namespace {

using InodeKey = std::array<uint64_t, 2>;

Result<std::map<InodeKey, cf_guard>> GuardsFor(const Programs& programs,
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

Result<cf_sequence> ReadSequence(const Programs& programs, cf_sequence sequence) {
  if (RunProgram(programs.ProgramFd("cf_read_sequence"), &sequence, sizeof(sequence)) == 0 &&
      sequence.address != 0) {
    return sequence;
  }
  return Fail(Code::kUnsupportedHost,
              "the kernel does not tell where {} is, which takes CONFIG_KALLSYMS_ALL, CAP_SYSLOG "
              "and a kernel.kptr_restrict below 2",
              sequence.name);
}

Result<> RenameAndMount(const std::string& pin_dir) {
  const std::string from = pin_dir + "/cf_moving";
  const std::string to = pin_dir + "/cf_moved";
  if ((mkdir(from.c_str(), 0700) != 0 && errno != EEXIST) ||
      std::rename(from.c_str(), to.c_str()) != 0 || rmdir(to.c_str()) != 0) {
    return FailErrno("rename {}", from);
  }
  // It is attached nowhere, and goes with its descriptor.
  if (Fd(open_tree(AT_FDCWD, pin_dir.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC))) return {};
  return FailErrno("make a mount");
}

}  // namespace

Result<> GuardFolders(const Programs& programs, cf_config& config,
                      const std::vector<std::string>& folders, const std::string& public_folder,
                      Earlier earlier) {
  const bool keep = earlier == Earlier::kKept;
  CF_ASSIGN(auto guards, GuardsFor(programs, folders));
  if (!public_folder.empty()) {
    CF_ASSIGN(const cf_inode_id inode, programs.Identify(public_folder));
    guards.try_emplace(std::bit_cast<InodeKey>(inode), CF_PUBLIC);
  }
  const int map = programs.MapFd("cf_guarded");
  uint64_t bits = keep ? config.private_bits : 0;
  for (const auto& [key, guard] : guards) {
    cf_guard known{};
    bpf_map_lookup_elem(map, &key, &known);
    if ((keep ? known < guard : known != guard) &&
        bpf_map_update_elem(map, &key, &guard, BPF_ANY) != 0) {
      return FailErrno("guard the daemon's folders");
    }
    if (guard != CF_IMMOVABLE) bits |= uint64_t{1} << std::bit_cast<cf_inode_id>(key).number % 64;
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

Result<> FindSequences(const Programs& programs, cf_config& config, const std::string& pin_dir) {
  CF_ASSIGN(const cf_sequence renames, ReadSequence(programs, {"rename_lock"}));
  CF_ASSIGN(const cf_sequence mounts, ReadSequence(programs, {"mount_lock"}));
  CF_TRY(RenameAndMount(pin_dir));
  for (const cf_sequence& before : {renames, mounts}) {
    CF_ASSIGN(const cf_sequence after, ReadSequence(programs, before));
    if (after.count == before.count) {
      return Fail(Code::kUnsupportedHost, "{} does not count in this kernel", after.name);
    }
  }
  AtomicStore(config.rename_lock, renames.address);
  AtomicStore(config.mount_lock, mounts.address);
  return {};
}

}  // namespace capfence
