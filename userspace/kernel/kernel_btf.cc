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

size_t KernelBtf::CountArguments(const std::string& function) const {
  const int id = btf__find_by_name_kind(types_.get(), function.c_str(), BTF_KIND_FUNC);
  if (id < 0) return 0;
  return btf_vlen(btf__type_by_id(types_.get(), btf__type_by_id(types_.get(), id)->type));
}

Result<uint32_t> KernelBtf::OffsetOf(const std::string& module, const std::string& type,
                                     std::string_view field) const {
  const std::unique_ptr<btf, decltype(&btf__free)> split(
      btf__parse_raw_split(("/sys/kernel/btf/" + module).c_str(), types_.get()), btf__free);
  const btf* types = split ? split.get() : types_.get();
  const int id = btf__find_by_name_kind(types, type.c_str(), BTF_KIND_STRUCT);
  const btf_type* found = id > 0 ? btf__type_by_id(types, id) : nullptr;
  for (uint32_t i = 0; found != nullptr && i < btf_vlen(found); ++i) {
    if (field == btf__name_by_offset(types, btf_members(found)[i].name_off)) {
      return btf_member_bit_offset(found, i) / 8;
    }
  }
  return Fail(Code::kUnsupportedHost,
              "the kernel has no BTF for the module {}: boot one built with "
              "CONFIG_DEBUG_INFO_BTF_MODULES=y",
              module);
}

std::string KernelRelease() {
  utsname system{};
  uname(&system);
  return system.release;
}

}  // namespace capfence
