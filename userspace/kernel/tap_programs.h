// The programs of bpf/taps.bpf.c, and the table of taps that they read.
#pragma once

#include <capfence/taps.h>

#include <optional>

#include "kernel/maps.h"
#include "kernel/netlink.h"

namespace capfence {

std::string_view TapObjectBytes(bool direct_reads);  // As ObjectBytes.

class TapPrograms {
 public:
  // Onto the maps of `programs`, and the flows of an earlier daemon. It attaches and pins the hooks
  // that guard taps, in place of that daemon's.
  static Result<TapPrograms> Load(const Programs& programs, const Maps& maps,
                                  const std::string& pin_dir);
  Result<> PinAll(const std::string& pin_dir) const;

  Result<> FilterTap(Netlink& netlink, uint32_t device) const;
  Result<> FilterWayFromBroker(Netlink& netlink, uint32_t device) const;

  // Whose flow the broker sees come from there. All zero if it is nobody's.
  cf_proxied FindSteered(const cf_alias& alias) const;

 private:
  Result<> Attach(Netlink& netlink, uint32_t device, Netlink::Direction direction,
                  const char* name) const;

  std::shared_ptr<bpf_object> object_;
  Programs::Descriptors guards_;
};

// cf_taps. Each change ends the verdicts that all flows have cached.
class TapTable {
 public:
  TapTable(const Programs& programs, cf_host& host) : programs_(programs), host_(host) {}

  static cf_tap_key KeyOf(uint64_t network, uint32_t index) { return {network, index}; }
  static cf_tap_key KeyOf(uint64_t network, const std::string& name);

  std::vector<cf_tap_key> Keys() const { return KeysOf<cf_tap_key>(fd()); }
  std::optional<cf_tap> Find(const cf_tap_key& key) const;
  // Unless `is_new`, it does nothing if the hooks have dropped the entry along with its device.
  Result<> Put(const cf_tap_key& key, const cf_tap& tap, bool is_new);
  void Remove(const cf_tap_key& key);

 private:
  int fd() const { return programs_.MapFd("cf_taps"); }

  const Programs& programs_;
  cf_host& host_;
};

}  // namespace capfence
