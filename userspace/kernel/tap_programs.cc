#include "kernel/tap_programs.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <netinet/in.h>

#include <cstring>

#include "cf_taps_direct.skel.h"
#include "cf_taps_portable.skel.h"
#include "kernel/kernel_btf.h"
#include "kernel/manifest.h"
#include "kernel/pins.h"

namespace capfence {

std::string_view TapObjectBytes(bool direct_reads) {
  size_t size = 0;
  const void* bytes =
      direct_reads ? cf_taps_direct::elf_bytes(&size) : cf_taps_portable::elf_bytes(&size);
  return {static_cast<const char*>(bytes), size};
}

Result<TapPrograms> TapPrograms::Load(const Programs& programs, const Maps& maps,
                                      const std::string& pin_dir) {
  CF_TRY(maps.DescribeTun());
  TapPrograms loaded;
  CF_ASSIGN(const KernelBtf kernel, KernelBtf::Load());
  CF_ASSIGN(loaded.object_, OpenObject(TapObjectBytes(kernel.HasDirectReads())));
  bpf_object* object = loaded.object_.get();
  for (const ManifestEntry& entry : MapManifest()) {
    bpf_map* map = bpf_object__find_map_by_name(object, entry.name);
    if (bpf_map__reuse_fd(map, programs.MapFd(entry.name)) != 0)
      return FailErrno("share the map {}", entry.name);
  }
  CF_TRY(TakeOverMaps(object, FlowManifest(), pin_dir, CF_LAYOUT_VERSION,
                      [&] { return LoadObject(object); }));
  bpf_program* program = nullptr;
  bpf_object__for_each_program(program, object) {
    if (bpf_program__type(program) == BPF_PROG_TYPE_SCHED_CLS) continue;
    const char* name = bpf_program__name(program);
    const std::unique_ptr<bpf_link, decltype(&bpf_link__destroy)> link(bpf_program__attach(program),
                                                                       bpf_link__destroy);
    loaded.guards_[name].Reset(link ? fcntl(bpf_link__fd(link.get()), F_DUPFD_CLOEXEC, 0) : -1);
    if (!loaded.guards_[name]) return FailErrno("attach the BPF program {}", name);
  }
  CF_TRY(loaded.PinAll(pin_dir));
  return loaded;
}

Result<> TapPrograms::PinAll(const std::string& pin_dir) const {
  for (const ManifestEntry& entry : FlowManifest()) {
    CF_TRY(Pin(bpf_object__find_map_fd_by_name(object_.get(), entry.name),
               fmt::format("{}/{}", pin_dir, entry.name)));
  }
  for (const auto& [name, link] : guards_)
    CF_TRY(Pin(link.get(), fmt::format("{}/cf_tap_link{}", pin_dir, name.substr(2))));
  return {};
}

Result<> TapPrograms::Attach(Netlink& netlink, uint32_t device, Netlink::Direction direction,
                             const char* name) const {
  const int program = bpf_program__fd(bpf_object__find_program_by_name(object_.get(), name));
  return netlink.AttachFilter(device, direction, program, name);
}

Result<> TapPrograms::FilterTap(Netlink& netlink, uint32_t device) const {
  CF_TRY(Attach(netlink, device, Netlink::Direction::kIngress, "cf_from_guest"));
  return Attach(netlink, device, Netlink::Direction::kEgress, "cf_to_guest");
}

Result<> TapPrograms::FilterWayFromBroker(Netlink& netlink, uint32_t device) const {
  return Attach(netlink, device, Netlink::Direction::kIngress, "cf_from_broker");
}

cf_proxied TapPrograms::FindSteered(const cf_alias& alias) const {
  cf_steered_flow steered{};
  const int map = bpf_object__find_map_fd_by_name(
      object_.get(), alias.protocol == IPPROTO_UDP ? "cf_tap_queries" : "cf_tap_steered");
  return bpf_map_lookup_elem(map, &alias, &steered) == 0 ? steered.proxied : cf_proxied{};
}

cf_tap_key TapTable::KeyOf(uint64_t network, const std::string& name) {
  cf_tap_key key{network};
  name.copy(key.name, sizeof(key.name) - 1);
  return key;
}

std::optional<cf_tap> TapTable::Find(const cf_tap_key& key) const {
  cf_tap tap{};
  return bpf_map_lookup_elem(fd(), &key, &tap) == 0 ? std::optional(tap) : std::nullopt;
}

Result<> TapTable::Put(const cf_tap_key& key, const cf_tap& tap, bool is_new) {
  const std::optional<cf_tap> earlier = Find(key);
  if (earlier ? std::memcmp(&*earlier, &tap, sizeof(tap)) == 0 : !is_new) return {};
  if (bpf_map_update_elem(fd(), &key, &tap, is_new ? BPF_ANY : BPF_EXIST) != 0 && errno != ENOENT) {
    if (errno == E2BIG) return Fail(Code::kLimit, "the kernel map cf_taps is full");
    return FailErrno("write to cf_taps");
  }
  std::atomic_ref(host_.taps_changed).fetch_add(1);
  return {};
}

void TapTable::Remove(const cf_tap_key& key) {
  if (bpf_map_delete_elem(fd(), &key) == 0) std::atomic_ref(host_.taps_changed).fetch_add(1);
}

}  // namespace capfence
