// Keeps sandboxes from flooding the host's own audit log.
//
// The kernel writes there each time that a filter denies a call or a task crashes, and no hook can
// stop it. When the hooks report too many, Linux audit is told to drop those two kinds of record
// for that uid, until the flood is over.
#pragma once

#include <memory>
#include <vector>

#include "kernel/maps.h"

struct ring_buffer;

namespace capfence {

class HostLogGuard {
 public:
  static Result<std::unique_ptr<HostLogGuard>> Open(const Programs& programs, cf_host& host);
  HostLogGuard(const HostLogGuard&) = delete;
  HostLogGuard& operator=(const HostLogGuard&) = delete;
  ~HostLogGuard();

  int fd() const;  // Readable when the hooks have reported a flood.
  // Adds and removes rules. Returns the uids that got one, or the first failure.
  Result<std::vector<uint32_t>> Step();

 private:
  explicit HostLogGuard(cf_host& host) : host_(host) {}
  void Unmute();

  cf_host& host_;
  ring_buffer* ring_ = nullptr;
  std::vector<uint32_t> reported_;
  BootTime muted_until_ = 0;
};

}  // namespace capfence
