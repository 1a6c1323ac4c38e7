// What this host knows of how far the others have got, and of whose lease is over.
#pragma once

#include <deque>
#include <optional>

#include "fleet/etcd.h"
#include "fleet/replica.h"

namespace capfence::fleet {

// How long another host's lease may seem to last, since its clock may be the slower one.
BootTime WithDrift(uint64_t lease_ms);

class Peers {
 public:
  struct Peer {
    std::optional<Status> status;
    Revision changed = 0;     // Of its status key, at the latest scan. 0 if that was missing.
    BootTime changed_by = 0;  // That write was no later than this.
    bool lapsed = false;      // At that scan.
    Mark claimed;             // What it says it has committed, if this host has not read that far.
    Position committed = 0;
    Position saved = 0;        // Its statuses say that a restart would find this much.
    Position must_commit = 0;  // It can't get a lease without committing this much.
  };

  // etcd had reached `revision` by `now`. Readings are kept for `span`.
  void NoteRevision(Revision revision, BootTime now, BootTime span);
  // For when etcd may have been restored, and so may use revisions again.
  void ForgetRevisions();
  // For when the log may have become another.
  void ForgetPositions();

  // A scan is a read of every status key, begun at `asked` and made with the log at `position`.
  // `statuses` has each key's revision, and its content if that is authentic.
  using Statuses = std::map<MemberId, std::pair<Revision, std::optional<Status>>>;
  void NoteScan(const Replica& replica, const Statuses& statuses, Position position, BootTime asked,
                BootTime now);
  void NoteClaim(const Replica& replica, MemberId member, const Mark& committed);
  // A claim counts once the replica has reached it, and found it the same history.
  void CheckClaims(const Replica& replica);

  const Peer& Of(MemberId member) const;
  BootTime scanned_at() const { return scanned_at_; }  // When the latest scan was begun.
  bool HasCommitted(MemberId member, Position position) const {
    return Of(member).committed >= position;
  }
  // Whether it can no longer act on anything from before `position`.
  bool IsPast(MemberId member, Position position) const {
    return HasCommitted(member, position) || Of(member).must_commit >= position;
  }

 private:
  BootTime TimeOf(Revision revision, BootTime now) const;

  std::deque<std::pair<Revision, BootTime>> readings_;
  std::map<MemberId, Peer> peers_;
  BootTime scanned_at_ = 0;
};

}  // namespace capfence::fleet
