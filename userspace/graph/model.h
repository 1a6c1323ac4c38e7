// The things that capfence keeps track of.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "graph/crypto.h"
#include "policy/policy.h"

namespace capfence {

using Fence = uint64_t;
using EpochNumber = uint64_t;
using SandboxId = uint64_t;
using CapabilityId = uint64_t;  // Random, and never 0.

std::string FormatCapabilityId(CapabilityId id);
std::optional<CapabilityId> ParseCapabilityId(std::string_view text);

struct Epoch {
  EpochNumber number = 0;
  std::string text;
  std::map<std::string, std::string> resolved_paths;  // Where the text's symlinks led, back then.
  Policy policy;
  std::string published_at;
  DenyReach deny_reach = DenyReach::kWide;
};

// A process, told apart from later ones with the same pid.
struct ProcessId {
  int pid = 0;
  uint64_t start_ticks = 0;
};

// How a microVM's guest reaches the daemon as a sandbox. At most one of the first two is set.
struct Vsock {
  uint32_t cid = 0;
  std::string path;  // The VMM connects to PATH_PORT.
  uint32_t uid = 0;  // The guest uses host files as these.
  uint32_t gid = 0;

  bool bound() const { return cid != 0 || !path.empty(); }
  bool operator==(const Vsock&) const = default;
};

// A tap device whose packets are judged as the sandbox's.
struct Tap {
  std::string device;
  std::string netns;                // The file of its network namespace. Empty for the daemon's.
  std::vector<NetScope> addresses;  // The guest's. None: those that the host routes to the device.
  uint64_t mac = 0;                 // The guest's, with its first byte lowest. 0: any.

  bool operator==(const Tap&) const = default;
};

// What a sandbox and those beneath it may take of the machine. 0 is no limit.
struct ResourceLimits {
  uint64_t tasks = 0;
  uint64_t memory_bytes = 0;
  uint64_t millicpus = 0;

  bool any() const { return *this != ResourceLimits(); }
  bool operator==(const ResourceLimits&) const = default;
};

struct Sandbox {
  SandboxId id = 0;
  std::string name;
  std::string group;
  EpochNumber epoch = 0;
  bool suspended = false;
  std::optional<ProcessId> ends_with;
  Fence destroyed_at = kNever;     // It stays known after that, until its last task is gone.
  std::string scratch;             // The folder of its own HOME and TMPDIR, if it has them.
  SandboxId parent = 0;            // 0 if no sandbox made it.
  bool suspended_by_name = false;  // And not only along with its parent.
  bool learning = false;           // It needs no capabilities, and what it uses is recorded.
  uint64_t network = 0;            // The cookie of its private network namespace, if it has one.
  Vsock vsock;
  ResourceLimits resources;
  uint32_t owner = 0;   // The uid of the user whose it is, or 0 for the operator.
  bool nested = false;  // Its tasks may make namespaces.
  std::string home;     // The HOME of its commands, if that outlasts it.
  std::vector<Tap> taps;

  bool destroyed() const { return destroyed_at != kNever; }
};

// A name in four bytes, for a field that many objects have and few names fill. Each name is kept
// until the process ends.
class Interned {
 public:
  Interned() = default;  // The empty name.
  explicit Interned(std::string_view text);

  const std::string& text() const;
  bool empty() const { return index_ == 0; }

 private:
  uint32_t index_ = 0;
};

struct Capability {
  CapabilityId id = 0;
  CapabilityId parent = 0;  // 0 if it was minted.
  SandboxId holder = 0;
  Class cls = Class::kFsRead;
  ScopeSet scopes;
  BootTime expires = kNever;
  bool delegable = true;
  uint32_t depth = 0;
  Digest link{};
  Fence created_at = 0;
  Fence revoked_at = kNever;
  bool names_files = true;  // Its scopes count as grants by name, as a disk needs.
  bool from_base = false;   // Only for display.
  bool imported = false;    // Its own parent is on another host.
  Interned origin;          // The host that it or an ancestor came from, unless that is this one.

  bool leased() const { return !origin.empty(); }
  bool revoked() const { return revoked_at != kNever; }
  bool expired(BootTime now) const { return now >= expires; }
  size_t scope_count() const { return scopes.allow.size() + scopes.exclude.size(); }
};

// A key for some hosts' API, which the broker puts into requests. graph/vault.h has its value.
struct Secret {
  std::string name;
  uint64_t id = 0;  // Random, so that one that later has the same name is another.
  std::vector<Scope> hosts;
  std::string variable;
  // What its placeholders start with, and their length. A rotation changes neither.
  std::string prefix;
  uint64_t length = 0;
  std::string sealed;
  uint64_t version = 1;
  Fence added_at = 0;
  std::string changed_at;
  uint32_t owner = 0;
  std::optional<ProcessId> ends_with;

  std::string key() const { return KeyOf(name, owner); }
  // Each user has names of their own.
  static std::string KeyOf(std::string_view name, uint32_t owner) {
    return owner == 0 ? std::string(name) : fmt::format("{}@{}", name, owner);
  }
};

enum class RequestState : uint8_t { kPending, kApproved, kDenied };

// What a sandbox has asked for. It grants nothing: an approval makes ordinary capabilities.
struct AccessRequest {
  uint64_t id = 0;
  SandboxId sandbox = 0;
  Class cls = Class::kFsRead;
  std::vector<Scope> scopes;
  std::string reason;  // The sandbox's own text.
  std::string asked_at;
  RequestState state = RequestState::kPending;
  std::string answer;  // The text of whoever decided.
  std::vector<CapabilityId> granted;
};

struct Limits {
  size_t sandboxes = 16384;
  size_t scopes = 524288;
  size_t scopes_per_sandbox = 4096;
  size_t scopes_per_capability = 64;
  size_t depth = 64;
  size_t policy_bytes = size_t{1} << 20;
  size_t policy_rules = 4096;
  // These two are for a family: all the sandboxes beneath one that the operator made.
  size_t children = 256;
  size_t family_entries = 65536;
  // These two are for each user: all their sandboxes, and those beneath.
  size_t user_sandboxes = 128;
  size_t user_entries = 131072;
};

inline constexpr size_t kMostSecrets = 4096;
inline constexpr size_t kMostSecretsOfUser = 64;
inline constexpr size_t kMostSecretsOfSandbox = 32;

// How many of a sandbox's dead capabilities stay known, so that a denial can name them.
inline constexpr size_t kDeadKept = 256;

// The fields that name a sandbox and its epoch in the audit log.
std::vector<Fact> FactsOf(const Sandbox& sandbox);

// Appends those of `more` whose names `facts` lacks.
void Extend(std::vector<Fact>& facts, const std::vector<Fact>& more);

// Names as a message lists them: the first few, and how many more there are.
std::string ListNames(const std::vector<std::string>& names);

}  // namespace capfence
