#include "kernel/sequences.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include <cstdio>

#include "kernel/maps.h"

namespace capfence {
namespace {

Result<cf_sequences> Read(const Programs& programs) {
  cf_sequences read{};
  if (RunProgram(programs.ProgramFd("cf_read_sequences"), &read, sizeof(read)) == 0 &&
      read.rename_lock != 0 && read.mount_lock != 0) {
    return read;
  }
  return Fail(Code::kUnsupportedHost,
              "the kernel does not tell where rename_lock and mount_lock are, which takes "
              "CONFIG_KALLSYMS_ALL, CAP_SYSLOG and a kernel.kptr_restrict below 2");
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
  CF_ASSIGN(const cf_sequences before, Read(programs));
  CF_TRY(MoveSomething(pin_dir));
  CF_ASSIGN(const cf_sequences after, Read(programs));
  if (after.renames == before.renames || after.mounts == before.mounts) {
    return Fail(Code::kUnsupportedHost, "rename_lock or mount_lock does not count in this kernel");
  }
  Publish(config.rename_lock, after.rename_lock);
  Publish(config.mount_lock, after.mount_lock);
  return {};
}

}  // namespace capfence
