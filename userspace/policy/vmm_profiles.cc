#include "policy/vmm_profiles.h"

namespace capfence {

// What each needs beyond `base`, and before its own kernel, disks and sockets.
std::optional<std::vector<Grant>> VmmProfile(std::string_view name) {
  std::vector<const char*> devices = {"/dev/kvm"};
  std::vector<const char*> readable;
  if (name == "qemu-microvm") {
    devices.push_back("/dev/vhost-vsock");
    readable = {"/etc/qemu", "/sys/module/vhost", "/sys/bus/nd"};
  } else if (name == "cloud-hypervisor") {
    readable = {"/sys/kernel/mm/hugepages"};
  } else if (name != "firecracker") {
    return std::nullopt;
  }
  std::vector<Grant> grants;
  for (const char* path : devices) {
    grants.insert(grants.end(),
                  {{Class::kFsRead, PathScope{path}}, {Class::kFsWrite, PathScope{path}}});
  }
  for (const char* path : readable) grants.push_back({Class::kFsRead, PathScope{path}});
  return grants;
}

}  // namespace capfence
