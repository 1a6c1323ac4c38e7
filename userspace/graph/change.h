// One commit. Planning it changes nothing, and applying it cannot fail.
#pragma once

#include <utility>

#include "graph/principal.h"

namespace capfence {

enum class ChangeKind : uint8_t {
  kCreate,
  kDestroy,
  kSuspend,
  kResume,
  kBindVsock,
  kMint,
  kDelegate,
  kRevoke,
  kPublish,
  kApply,
  kRebind,
  kMarkBound,
  kRotateKey,
  kRetireKey,
};

// What a host in a fleet must have before it makes a commit: its lease, and the other hosts'
// acknowledgement that a sandbox is about to be bound to the change's epoch.
enum class FleetNeeds : uint8_t { kNothing, kLease, kBinding, kLeaseAndBinding };

// The event's name in the audit log, and what it needs in a fleet. The compiler refuses a kind that
// has no case here.
constexpr std::pair<std::string_view, FleetNeeds> TraitsOf(ChangeKind kind) {
  using enum FleetNeeds;
  // clang-format off
  switch (kind) {
    case ChangeKind::kCreate:    return {"create", kLeaseAndBinding};
    case ChangeKind::kDestroy:   return {"destroy", kNothing};
    case ChangeKind::kSuspend:   return {"suspend", kNothing};
    case ChangeKind::kResume:    return {"resume", kNothing};
    case ChangeKind::kBindVsock: return {"vsock", kNothing};
    case ChangeKind::kMint:      return {"mint", kNothing};
    case ChangeKind::kDelegate:  return {"delegate", kLease};
    case ChangeKind::kRevoke:    return {"revoke", kNothing};
    case ChangeKind::kPublish:   return {"publish", kNothing};  // In a fleet these three come
    case ChangeKind::kApply:     return {"apply", kNothing};    // from its log, which has
    case ChangeKind::kMarkBound: return {"bind", kNothing};     // settled them already.
    case ChangeKind::kRebind:    return {"rebind", kBinding};
    case ChangeKind::kRotateKey: return {"rotate_key", kNothing};
    case ChangeKind::kRetireKey: return {"retire_key", kNothing};
  }
  // clang-format on
  __builtin_unreachable();
}

struct SigningKey {
  uint32_t id = 0;
  std::string secret;
};

// The reply to a request that had an Idempotency-Key, to be given again if it is repeated.
struct IdempotencyRecord {
  std::string key;
  Digest request{};
  std::string reply;
  BootTime expires = 0;
};

struct PausedProcess {
  int pid = 0;
  std::string sandbox;
};

struct Change {
  ChangeKind kind;
  Principal actor;
  Fence fence = 0;
  std::vector<Fact> facts;  // The fields of its audit record.
  std::shared_ptr<const Epoch> published;
  std::optional<EpochNumber> first_binding;  // No sandbox was ever bound to this epoch before.
  std::vector<Sandbox> sandboxes;            // New, or as they will be.
  std::vector<Capability> minted;
  std::vector<CapabilityId> revoked;
  std::optional<SigningKey> added_key;
  std::optional<uint32_t> retired_key;
  std::optional<IdempotencyRecord> idempotency;
  bool only_restricts = false;        // It may use the room that is kept for a full disk.
  std::vector<PausedProcess> paused;  // Known once it is committed.

  std::string event() const { return std::string(TraitsOf(kind).first); }
  FleetNeeds fleet_needs() const { return TraitsOf(kind).second; }
};

}  // namespace capfence
