/* bpf/decide/decision.h and bpf/cache/validity.h, for one task of the sandbox that holds the
 * capability. It can be preempted between any two reads, that of the clock included.
 */
byte query_lease;
bit query_fence;
bool remembered;
bit memory_changed;
byte memory_until;
bool began_after_revoke;

#ifdef DAEMON_LEASE
#define LEASE_HAS_PASSED(ticks) told_of_lapse
#else
#define LEASE_HAS_PASSED(ticks) (ticks == 0)
#endif

#ifdef REMEMBER_LONGER
#define MEMORY_HAS_PASSED false
#else
#define MEMORY_HAS_PASSED LEASE_HAS_PASSED(memory_until)
#endif

inline allow() {
  CHECK(no_use_after_revoke, !began_after_revoke)
}

inline read_fence() {
#ifdef FENCE_FIRST
  query_fence = fence;
  query_lease = lease
#else
  query_lease = lease;
  query_fence = fence
#endif
}

inline cache_accept_verdict() {
  remembered = (memory_changed <= query_fence);
  memory_until = (remembered -> query_lease : 0)
}

/* revoked_at is staged before the fence reaches it, so the fence alone says whether it counts. */
inline capability_reason() {
  if
  :: query_fence < REVOCATION && !LEASE_HAS_PASSED(query_lease) -> allow(); cache_accept_verdict()
  :: else
  fi
}

/* The first half of cache_validate. Its second half reads the clock. */
inline read_changed() {
  remembered = (remembered && memory_changed == staged);
  memory_changed = staged;
  memory_until = (remembered -> memory_until : 0)
}

/* An earlier hook matters only for what it leaves its task to remember. */
active proctype Hook() provided (returned || REMEMBERS) {
  do
  :: d_step { began_after_revoke = returned; read_changed() };
     if
     :: d_step { remembered && !MEMORY_HAS_PASSED -> allow(); began_after_revoke = false }
     :: d_step { !remembered || MEMORY_HAS_PASSED -> remembered = false; memory_until = 0 };
        read_fence();
        d_step { capability_reason(); query_lease = 0; query_fence = 0; began_after_revoke = false }
     fi
  od
}
