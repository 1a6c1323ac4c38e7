// Private network namespaces. Each is mounted on a file, so that it outlives the daemon and a
// launcher can join it.
#pragma once

#include <functional>
#include <string>

#include "base/fd.h"
#include "graph/graph.h"

namespace capfence {

class Networks {
 public:
  explicit Networks(std::string folder) : folder_(std::move(folder)) {}

  // Makes one that has only loopback, and returns its cookie.
  Result<uint64_t> Make(SandboxId id) const;
  // The same for that of process `pid`, which `uid` must have made.
  Result<uint64_t> Adopt(SandboxId id, int pid, uint32_t uid) const;
  void Remove(SandboxId id) const;
  // Those that a crash left behind.
  void RemoveUnless(const std::function<bool(uint64_t id)>& is_used) const;

  std::string PathOf(SandboxId id) const;

 private:
  Result<> MakeFolder() const;

  std::string folder_;
};

// Runs `work` on a thread that is in this namespace. The sockets that it makes stay there.
Result<> WithinNetwork(const Fd& network, const std::function<Result<>()>& work);

}  // namespace capfence
