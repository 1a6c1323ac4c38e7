/* Session, Applier and Controller, on the host that holds the capability. */
bit replica;           /* Its position. */
bit committed;         /* Applier::committed_. */
byte asked_plus_lease;
bit read_head;         /* What the transaction under way has found. */
bool commit_error;
chan sigkill = [0] of { bit };
#ifdef DAEMON_LEASE
bool told_of_lapse = true;
#endif

/* Applier::DropImports is one commit, which the store may refuse. */
inline CatchUp() {
  if
  :: d_step { replica > fence -> staged = REVOCATION };
     fence = REVOCATION;
     d_step { committed = replica; commit_error = false }
  :: d_step {
       replica > fence -> commit_error = true;
#ifdef CLAIM_EARLY
       committed = replica
#endif
     }
  :: d_step { replica <= fence -> committed = replica; commit_error = false }
  fi
}

inline Ingest(position) {
  d_step { replica = replica | position; position = 0 };
  CatchUp()
}

inline ExtendLease() {
  lease = (asked_plus_lease > lease -> asked_plus_lease : lease);
#ifdef DAEMON_LEASE
  told_of_lapse = (lease == 0)
#endif
}

inline Renew() {
  if
  :: !commit_error -> ExtendLease()
  :: else
  fi
}

inline EndSync() {
  asked_plus_lease = 0;
  read_head = 0
}

inline OnSync() {
#ifdef FROM_REPLY
  asked_plus_lease = LEASE;
#endif
#ifdef EXTEND_FIRST
  d_step { Renew() };
  Ingest(read_head);
  d_step { EndSync() }
#else
  Ingest(read_head);
  d_step { Renew(); EndSync() }
#endif
}

/* The watch, which may be prompt, late or silent. */
inline OnWatch() {
  d_step { head > replica -> replica = head };
  CatchUp()
}

/* A request that is given up, and reaches etcd later, only makes the revoker wait longer. */
inline Sync() {
  asked_plus_lease = LEASE;
  if
  :: d_step { PutStatus(committed); read_head = head };
     do
     :: OnWatch()
     :: OnSync(); break
     :: d_step { EndSync() }; break /* The reply is lost. */
     od
  :: d_step { EndSync() } /* So is the request. */
  fi
}

/* The maps stay as they are. The journal may have missed the record. */
inline Restart() {
  replica = 0; committed = 0; asked_plus_lease = 0; read_head = 0; commit_error = false
}

/* It finishes a commit that was cut short. */
inline Recover() {
  fence = staged
}

active proctype Holder() {
  do
  :: {
       Recover();
       do
       :: Sync()
       :: OnWatch()
#ifdef DAEMON_LEASE
       :: d_step { lease == 0 -> told_of_lapse = true }
#endif
       od
     } unless { atomic { sigkill?_ -> Restart() } }
  od
}

active proctype Killer() {
  do
  :: sigkill!1
  od
}
