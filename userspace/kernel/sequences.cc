#include "kernel/sequences.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <cstdio>

#include "kernel/maps.h"

namespace capfence {
namespace {

Result<cf_sequence> Read(const Programs& programs, cf_sequence sequence) {
  if (RunProgram(programs.ProgramFd("cf_read_sequence"), &sequence, sizeof(sequence)) == 0 &&
      sequence.address != 0) {
    return sequence;
  }
  return Fail(Code::kUnsupportedHost,
              "the kernel does not tell where {} is, which takes CONFIG_KALLSYMS_ALL, CAP_SYSLOG "
              "and a kernel.kptr_restrict below 2",
              sequence.name);
}

Result<> MoveSomething(const std::string& pin_dir) {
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

Result<> FindSequences(const Programs& programs, cf_config& config, const std::string& pin_dir) {
  CF_ASSIGN(const cf_sequence renames, Read(programs, {"rename_lock"}));
  CF_ASSIGN(const cf_sequence mounts, Read(programs, {"mount_lock"}));
  CF_TRY(MoveSomething(pin_dir));
  for (const cf_sequence& before : {renames, mounts}) {
    CF_ASSIGN(const cf_sequence after, Read(programs, before));
    if (after.count == before.count) {
      return Fail(Code::kUnsupportedHost, "{} does not count in this kernel", after.name);
    }
  }
  AtomicStore(config.rename_lock, renames.address);
  AtomicStore(config.mount_lock, mounts.address);
  return {};
}

}  // namespace capfence
