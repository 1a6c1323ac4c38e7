// What each commit should do to each verdict, written from the docs and sharing no code with the
// daemon, and the check of recorded calls against it.
#pragma once

#include <array>
#include <bitset>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace capfence::test::model {

// Two classes, each with four objects, and three sandboxes.
enum Class { kNet, kFile, kClasses };
inline constexpr int kObjects = 4;
inline constexpr int kSandboxes = 3;

using Objects = std::bitset<kObjects>;
using Ceiling = std::array<Objects, kClasses>;

struct Capability {
  int holder = 0;
  Class cls = kNet;
  Objects objects;
  std::optional<size_t> parent;
  bool revoked = false;
};

struct Call {
  uint64_t before = 0;  // The fence, read on either side of the call.
  uint64_t after = 0;
  int sandbox = 0;
  Class cls = kNet;
  int object = 0;
  bool already_open = false;
  int error = 0;

  bool operator==(const Call&) const = default;
  std::string Text() const;
};

class Model {
 public:
  void Publish(uint64_t epoch, const Ceiling& ceiling) { epochs_[epoch].ceiling = ceiling; }
  void Bind(int sandbox, uint64_t epoch);
  void SetSuspended(int sandbox, bool suspended) { sandboxes_.at(sandbox).suspended = suspended; }
  void Add(const Capability& capability) { capabilities_.push_back(capability); }
  void Revoke(size_t capability);
  void Destroy(int sandbox);
  // Makes the changes since the last call the state at `fence`. Throws if that skips a value.
  void Commit(uint64_t fence);

  const std::vector<Capability>& capabilities() const { return capabilities_; }
  uint64_t latest_epoch() const { return epochs_.rbegin()->first; }
  uint64_t EpochOf(int sandbox) const { return sandboxes_.at(sandbox).epoch; }
  bool IsSuspended(int sandbox) const { return sandboxes_.at(sandbox).suspended; }

  // The `code` that a request must get now, or "ok".
  std::string CodeOfGrant(const Capability& capability) const;
  std::string CodeOfDelegation(const Capability& child, uint64_t token_epoch) const;

  // Whether the call's outcome is right for some fence value from `before` to `after`.
  bool Explains(const Call& call) const;
  // Whether a commit during the call changed what its outcome should be.
  bool IsContested(const Call& call) const;

 private:
  struct Epoch {
    Ceiling ceiling;
    std::bitset<kClasses> stale;
  };
  struct Sandbox {
    uint64_t epoch = 0;
    bool suspended = false;
  };
  struct Access {
    Objects allowed;
    Objects named;        // A capability covers them, so a denial is EACCES.
    Objects still_named;  // The same, if all the dead that may be forgotten have been.
  };
  using State = std::array<std::array<Access, kClasses>, kSandboxes>;

  Access AccessOf(int sandbox, Class cls) const;
  const Access& AccessAt(uint64_t fence, const Call& call) const;

  std::map<uint64_t, Epoch> epochs_;
  std::array<Sandbox, kSandboxes> sandboxes_;
  std::vector<Capability> capabilities_;
  std::map<uint64_t, State> history_;
};

}  // namespace capfence::test::model
