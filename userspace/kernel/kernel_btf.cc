#include "kernel/kernel_btf.h"

#include <bpf/btf.h>
#include <sys/utsname.h>

namespace capfence {

Result<KernelBtf> KernelBtf::Load() {
  constexpr const char* kPath = "/sys/kernel/btf/vmlinux";
  KernelBtf kernel;
  btf* types = btf__parse_raw(kPath);
  if (types == nullptr) return FailErrno("read {}", kPath);
  kernel.types_.reset(types, btf__free);
  return kernel;
}

bool KernelBtf::HasFunction(const std::string& name) const {
  return btf__find_by_name_kind(types_.get(), name.c_str(), BTF_KIND_FUNC) >= 0;
}

std::string KernelRelease() {
  utsname system{};
  uname(&system);
  return system.release;
}

}  // namespace capfence
