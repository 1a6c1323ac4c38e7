/* Revocations::Revoke and Peers, on the host that revokes.
 *
 * Peers::TimeOf gives a time no earlier than the write of the status key. This takes the worst
 * case, the write itself. That also covers a revoker that restarts, which can only wait longer.
 */
bit peer_committed;
bit must_commit;
bool lapsed; /* This and the next two are the reply to a scan. */
bit scanned_at, claimed;

#define IS_PAST (peer_committed >= REVOCATION || must_commit >= REVOCATION)

inline Append() {
  head = REVOCATION
}

inline NoteClaim(position) {
  peer_committed = peer_committed | position
}

/* A message goes in the transaction that writes the status, and has the same position. */
inline OnMessages() {
  NoteClaim(status_committed)
}

inline NoteScan() {
#ifdef OLD_LAPSE
  must_commit = (lapsed -> head : must_commit);
#else
  must_commit = (lapsed -> scanned_at : must_commit);
#endif
  NoteClaim(claimed)
}

/* Session::Sync, when it reads the statuses. The watch can move the replica on meanwhile, as it
 * does with an append that timed out and yet took effect.
 */
inline Scan() {
  unchanged = (status_age >= WITH_DRIFT);
  d_step { lapsed = unchanged; unchanged = false; scanned_at = head; claimed = status_committed };
  atomic {
    if
    :: NoteScan()
    :: skip /* The reply is lost. */
    fi;
    lapsed = false; scanned_at = 0; claimed = 0
  }
}

active proctype Peers() provided (!IS_PAST) {
  do
  :: Scan()
  :: d_step { status_committed > peer_committed -> OnMessages() }
  od
}

inline Await() {
  IS_PAST -> returned = true;
  status_committed = 0; status_age = WITH_DRIFT
}

active proctype Revoke() {
  Append();
  d_step { Await() }
}
