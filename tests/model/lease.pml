/* The fleet's lease, for SPIN. docs/internals/fleet-protocol.md says what is modelled and what is not.
 *
 * One host revokes a capability that another holds. Steps have the names that they have in the
 * code. Any process can stay where it is for any number of ticks, which stands for a pause, a
 * partition, a slow message and preemption alike.
 *
 * A time is kept as the ticks until it or since it, so the search needs no last tick.
 *
 * Bounds:
 *   LEASE=n      the ticks in a lease; the margin for drift is one more
 *   REMEMBERS=1  hooks also run before revoke returns, and their task remembers what they allow
 *
 * Faults, each of which must give a counterexample:
 *   FROM_REPLY       the lease runs from the reply, and not from before the request
 *   EXTEND_FIRST     the lease is extended before the log is caught up with
 *   FENCE_FIRST      a hook reads the fence before the lease
 *   DAEMON_LEASE     the kernel has no lease, and relies on the daemon to say that it is over
 *   SLOW_CLOCK       the holder's clock loses more than the margin
 *   REMEMBER_LONGER  a task remembers a decision beyond the lease
 *   CLAIM_EARLY      the holder reports what it has read, and not what it has committed
 *   OLD_LAPSE        a scan from before the revocation counts as one from after it
 *
 * REACH=goal must break goal_is_unreached, which shows that the model can get there:
 *   BY_LAPSE         revoke returns although the holder knows nothing of it
 *   BY_ACK           revoke returns while the holder has its lease
 *   RECOVERY         a holder whose lease was seen to lapse gets another
 *   DEATH            the same as BY_LAPSE, but the daemon died in the middle of the commit
 */
#ifndef LEASE
#define LEASE 3
#endif
#ifndef REMEMBERS
#define REMEMBERS 0
#endif
#define WITH_DRIFT (LEASE + 1)

/* The properties. Each is a variable, so that SPIN prints its name when it fails. */
bool no_use_after_revoke = true;
bool goal_is_unreached = true;
#define CHECK(property, condition) property = (condition); assert(property)

/* The log has one record that matters, so a position is 0 or this. The same goes for a fence. */
#define REVOCATION 1

/* etcd, in which a transaction is one step. */
bit head;
bit status_committed; /* The holder's status key, */
byte status_age;      /* and the revoker's ticks since that was written, up to WITH_DRIFT. */

/* The holder's maps, which outlive its daemon. */
byte lease;
bit fence;
bit staged; /* Both the capability's revoked_at and the sandbox's `changed`. */

bool unchanged; /* The status key was a lease old when the scan was asked for, and still is. */
bool returned;  /* `cap revoke` has. */

/* Once revoke has returned nothing reads the key, and leaving it alone saves states. */
inline PutStatus(position) {
  if
  :: !returned -> status_committed = position; status_age = 0; unchanged = false
  :: else
  fi
}

#include "lease_revoker.pml"
#include "lease_holder.pml"
#include "lease_hook.pml"

/* The holder's clock may miss one of any LOSES_ONE_IN ticks in a row. If it ran fast instead, its
 * leases would only end sooner.
 */
#ifdef SLOW_CLOCK
#define LOSES_ONE_IN LEASE
#else
#define LOSES_ONE_IN WITH_DRIFT
#endif
#define COUNT_DOWN(ticks) ticks = (ticks > 0 -> ticks - 1 : 0)
#define AGE_STATUS status_age = (status_age < WITH_DRIFT -> status_age + 1 : WITH_DRIFT)

active proctype Clocks() {
  byte must_keep;
  do
  :: d_step {
       AGE_STATUS;
       COUNT_DOWN(must_keep);
       COUNT_DOWN(asked_plus_lease);
       COUNT_DOWN(lease);
       COUNT_DOWN(query_lease);
       COUNT_DOWN(memory_until)
     }
  :: d_step { must_keep == 0 -> AGE_STATUS; must_keep = LOSES_ONE_IN - 1 }
  od
}

#ifdef REACH
/* Each needs REMEMBERS=1, since `remembered` shows that a hook has allowed the capability. */
#define BY_LAPSE (returned && remembered && must_commit && !replica && !staged)
#define BY_ACK (returned && remembered && !must_commit && lease > 0)
#define RECOVERY (returned && remembered && !peer_committed && lease > 0)
#define DEATH (returned && remembered && must_commit && !replica && staged && !fence)

active proctype Witness() {
  atomic { REACH -> CHECK(goal_is_unreached, false) }
}
#endif
