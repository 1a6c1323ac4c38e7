#include "kernel/grace.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include <memory>

#include "base/fd.h"

namespace capfence {

Result<GracePeriod> GracePeriod::Create() {
  const std::unique_ptr<btf, decltype(&btf__free)> types(btf__new_empty(), btf__free);
  const int word = types ? btf__add_int(types.get(), "__u32", sizeof(uint32_t), 0) : -1;
  if (word < 0 || btf__load_into_kernel(types.get()) != 0) return FailErrno("load BTF");
  bpf_map_create_opts options{.sz = sizeof(options),
                              .btf_fd = static_cast<uint32_t>(btf__fd(types.get())),
                              .btf_key_type_id = static_cast<uint32_t>(word),
                              .btf_value_type_id = static_cast<uint32_t>(word)};
  const auto inner =
      std::make_shared<Fd>(bpf_map_create(BPF_MAP_TYPE_ARRAY, "cf_grace_inner", 4, 4, 1, &options));
  if (!*inner) return FailErrno("create the map cf_grace_inner");
  // A map of maps can have no BTF.
  options = {.sz = sizeof(options), .inner_map_fd = static_cast<uint32_t>(inner->get())};
  const auto outer = std::make_shared<Fd>(
      bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "cf_grace", 4, 4, 1, &options));
  if (!*outer) return FailErrno("create the map cf_grace");
  return GracePeriod([outer, inner] {
    const uint32_t key = 0;
    const int fd = inner->get();
    return bpf_map_update_elem(outer->get(), &key, &fd, BPF_ANY) == 0;
  });
}

}  // namespace capfence
