// One commit. Planning it changes nothing, and applying it cannot fail.
#pragma once

#include "graph/principal.h"

namespace capfence {

enum class ChangeKind : uint8_t {
  kCreate,
  kDestroy,
  kSuspend,
  kResume,
  kBindVsock,
  kBindTap,
  kStartContainer,
  kMint,
  kDelegate,
  kRevoke,
  kPublish,
  kApply,
  kRebind,
  kMarkBound,
  kRotateKey,
  kRetireKey,
  kAddSecret,
  kRotateSecret,
  kRemoveSecret,
  kGrant,
  kAsk,
  kApprove,
  kDenyRequest,
};

// What a host in a fleet must have before it makes a commit: its lease, and the other hosts'
// acknowledgement that a sandbox is about to be bound to the change's epoch.
enum class FleetNeeds : uint8_t { kNothing, kLease, kBinding, kLeaseAndBinding };

enum class Effect : uint8_t { kCreates, kUpdates, kDeletes, kSuspends, kResumes };

struct ChangeTraits {
  std::string_view event;  // Its name in the audit log.
  Effect effect;
  std::string_view subject;  // The field of its record that names what it has that effect on.
  FleetNeeds fleet_needs = FleetNeeds::kNothing;
};

// The compiler refuses a kind that has no case here. A number that is no kind has no event.
constexpr ChangeTraits TraitsOf(ChangeKind kind) {
  using enum Effect;
  using enum FleetNeeds;
  // clang-format off
  switch (kind) {
    case ChangeKind::kCreate:    return {"create", kCreates, "sandboxes", kLeaseAndBinding};
    case ChangeKind::kDestroy:   return {"destroy", kDeletes, "sandboxes"};
    case ChangeKind::kSuspend:   return {"suspend", kSuspends, "sandboxes"};
    case ChangeKind::kResume:    return {"resume", kResumes, "sandboxes"};
    case ChangeKind::kBindVsock: return {"vsock", kUpdates, "sandbox"};
    case ChangeKind::kBindTap:   return {"tap", kUpdates, "sandbox"};
    case ChangeKind::kStartContainer: return {"container", kUpdates, "sandbox"};
    case ChangeKind::kMint:      return {"mint", kCreates, "capability"};
    case ChangeKind::kDelegate:  return {"delegate", kCreates, "capability", kLease};
    case ChangeKind::kRevoke:    return {"revoke", kDeletes, "capability"};
    // In a fleet these three come from its log, which has settled them already.
    case ChangeKind::kPublish:   return {"publish", kCreates, "epoch"};
    case ChangeKind::kApply:     return {"apply", kCreates, "epoch"};
    case ChangeKind::kMarkBound: return {"bind", kUpdates, "epoch"};
    case ChangeKind::kRebind:    return {"rebind", kUpdates, "sandboxes", kBinding};
    case ChangeKind::kRotateKey: return {"rotate_key", kCreates, "key"};
    case ChangeKind::kRetireKey: return {"retire_key", kDeletes, "key"};
    case ChangeKind::kAddSecret:    return {"add_secret", kCreates, "secret"};
    case ChangeKind::kRotateSecret: return {"rotate_secret", kUpdates, "secret"};
    case ChangeKind::kRemoveSecret: return {"remove_secret", kDeletes, "secret"};
    case ChangeKind::kGrant:       return {"grant", kUpdates, "sandbox", kLease};
    case ChangeKind::kAsk:         return {"ask", kCreates, "request"};
    case ChangeKind::kApprove:     return {"approve", kUpdates, "request", kLease};
    case ChangeKind::kDenyRequest: return {"deny_request", kUpdates, "request"};
  }
  // clang-format on
  return {};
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
  std::optional<Secret> secret;               // New, or as it will be.
  std::optional<std::string> removed_secret;  // Its key.
  std::optional<AccessRequest> request;       // New, or as it will be.
  std::optional<uint64_t> forgotten_request;
  std::vector<AccessRequest> covered_requests;  // Others that `minted` answers, as they will be.
  std::optional<IdempotencyRecord> idempotency;
  bool only_restricts = false;        // It may use the room that is kept for a full disk.
  std::vector<PausedProcess> paused;  // Known once it is committed.

  std::string event() const { return std::string(TraitsOf(kind).event); }
  FleetNeeds fleet_needs() const { return TraitsOf(kind).fleet_needs; }
};

}  // namespace capfence
