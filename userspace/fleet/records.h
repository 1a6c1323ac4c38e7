// What hosts write to etcd. docs/internals/fleet-protocol.md gives the format, of which every name
// here is a part.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "graph/model.h"

namespace capfence::fleet {

inline constexpr uint64_t kFormatVersion = 1;

using Position = uint64_t;
// A host from one boot to the next, and so for as long as its sandboxes can live.
using MemberId = uint64_t;

// A place in one history of the log.
struct Mark {
  Position position = 0;
  std::string hash;  // The MAC of the record there, which covers all before it.
  bool operator==(const Mark&) const = default;
};

// The author becomes the member of this name, in place of any other.
struct Join {
  std::string name;
  uint64_t lease_ms = 0;
  bool lost_history = false;  // Records that it wrote are gone, and may have been revocations.
};

struct Removal {
  MemberId member = 0;
};

struct SharedEpoch {
  EpochNumber number = 0;
  std::string text;
  std::string published_at;
  std::string host;
  bool applied = false;
  std::string request;    // Stands for the Idempotency-Key, if there was one.
  Position position = 0;  // The ledger fills in these two.
  Position bound_at = 0;
};

// Some host is about to bind the first sandbox to an epoch.
struct Binding {
  EpochNumber epoch = 0;
};

// A capability that one host gave to another.
struct Export {
  CapabilityId id = 0;
  MemberId giver = 0;
  MemberId holder = 0;
  std::vector<CapabilityId> ancestors;  // From its parent to its root, over every host.
  std::string request;
  Position revoked_at = 0;
};

// Asks the holder's host to make an export, and to answer.
struct Offer {
  Export grant;
  BootTime after = 0;  // A reading of the holder's clock, from before this was made.
  std::string sandbox;
  std::string from;
  std::string from_group;
  EpochNumber token_epoch = 0;
  bool remint = false;
  // The parent.
  std::string cls;
  std::vector<std::string> parent_scopes;
  std::vector<std::string> parent_except;
  BootTime parent_expires = kNever;  // On the holder's clock.
  uint32_t parent_depth = 0;
  std::string parent_link;
  bool names_files = false;
  // What was asked for.
  std::vector<std::string> scopes;
  std::vector<std::string> except;
  uint64_t ttl_ns = 0;
  bool delegable = true;
};

// Revokes the exports that are, or descend from, any of these. The forgotten ones go altogether,
// since their holders can no longer honour them.
struct Ending {
  std::vector<CapabilityId> revoked;
  std::vector<CapabilityId> forgotten;
};

// Asks one host about a sandbox, or else about a capability. One to no host is a challenge, which
// the givers answer with their statuses.
struct Inquiry {
  MemberId to = 0;
  std::string sandbox;
  CapabilityId capability = 0;
};

// Asks every host whether it would refuse a policy.
struct Poll {
  std::string text;
  bool apply = false;
  bool force = false;
  bool keep_filters = false;
};

using Body = std::variant<Join, Removal, SharedEpoch, Binding, Offer, Ending, Inquiry, Poll>;

struct Record {
  Position position = 0;
  std::string previous;  // The hash before it.
  MemberId author = 0;
  uint64_t nonce = 0;  // Its author knows it by this, and so do the answers.
  Body body;
};

struct Member {
  std::string name;
  uint64_t lease_ms = 0;
  Position wrote_at = 0;  // Its latest record.
  uint64_t wrote_nonce = 0;
};

// The state that the records up to `head` lead to. It is also the snapshot.
struct Ledger {
  Mark head;
  std::map<MemberId, Member> members;
  std::map<EpochNumber, SharedEpoch> epochs;
  std::map<CapabilityId, Export> exports;
};

// A member writes this to renew its lease.
struct Status {
  MemberId member = 0;
  Mark committed;  // It has committed the log up to here.
  EpochNumber epoch = 0;
  std::string problem;
  bool needs_snapshot = false;
  Mark seen;  // The head of its log.
  // What etcd will say of the key, which a copy that is written later does not match.
  uint64_t created = 0;  // 0 in the first write, which can't know it.
  uint64_t writes = 0;
};

struct Answer {
  std::string code;  // Of a refusal, or else empty.
  std::string detail;
  std::string facts;
  std::string view;  // A capability as the API shows it.
  EpochNumber epoch = 0;
  std::string group;
  std::vector<std::string> ungated;  // The classes whose prerequisites the sandbox has.
  BootTime clock = 0;
};

// To one member's inbox.
struct Message {
  MemberId from = 0;
  Mark committed;
  uint64_t nonce = 0;  // Of the record that it answers, if it does.
  std::string answer;  // Encrypted, since it can hold a token.
};

// For Mark, Record, Ledger, Status, Answer and Message.
template <typename T>
std::string Encode(const T& value);
template <typename T>
Result<T> Decode(std::string_view text);

// Where the fleet keeps things in etcd.
struct Keys {
  std::string prefix;

  std::string Head() const { return prefix + "head"; }
  std::string Log() const { return prefix + "log/"; }
  std::string Log(Position position) const { return fmt::format("{}{:020}", Log(), position); }
  std::string Snapshot() const { return prefix + "snapshot"; }
  std::string Parts() const { return prefix + "parts/"; }
  std::string Hosts() const { return prefix + "hosts/"; }
  std::string Host(MemberId member) const { return fmt::format("{}{:016x}", Hosts(), member); }
  std::string Inbox(MemberId member) const {
    return fmt::format("{}inbox/{:016x}/", prefix, member);
  }
};

// A policy's text as the log has it. Release 0.1.0 read a `deny` more narrowly, and what it
// published keeps that meaning. So a later epoch that it would misread ends with a table that it
// doesn't know, and refuses.
std::string SharedText(const Epoch& epoch);
// An epoch with its own text and the reach of its `deny`, and nothing else.
Epoch FromSharedText(std::string_view text);

}  // namespace capfence::fleet
