/* The fence protocol, for SPIN. docs/internals/fence.md says what is modelled and what is not.
 *
 * Steps have the names that they have in the code. An `atomic` block is at most one access to the
 * maps that the other side could see, with the private work around it.
 *
 * SPIN 6.5.2 misparses or crashes on long expressions as arguments of an `inline`, so keep them
 * simple.
 *
 * Bounds:
 *   CRASHES=n   the daemon is killed up to n times, at any step, those of Recover included
 *   FORGETS=0   dead capabilities stay known, as they do until a sandbox has more than 256
 *
 * Faults, each of which must give a counterexample:
 *   NO_FENCE           entries take effect as they are staged
 *   NO_GRACE           reclaiming waits for no hook
 *   ONE_GRACE          an entry is freed as soon as it is unlinked
 *   KEEP_HALF_STAGED   recovery adopts a capability that the fence has not reached
 *   HIDE_FORGOTTEN     recovery hides a forgotten capability as it does a staged one
 */
#ifndef CRASHES
#define CRASHES 0
#endif
#ifndef FORGETS
#define FORGETS 1
#endif

/* The properties. Each is a variable, so that SPIN prints its name when it fails. */
bool verdict_is_specified = true;
bool recovery_changes_no_verdict = true;
bool entry_is_intact = true;
bool acknowledged_holds = true;
bool commit_is_whole = true;
bool reserved_room_suffices = true;
#define CHECK(property, condition) property = (condition); assert(property)

/* The store, which outlives the daemon. The graph is always equal to it. */
byte recorded;  /* The fence of its latest commit. */
byte forgotten; /* The set of capabilities that it has dropped. */

byte acknowledged;
bool killed, recovering;

#include "history.pml"
#include "maps.pml"
#include "hook.pml"
#include "reclaim.pml"
#include "mirror.pml"
#include "recovery.pml"

inline Record() {
  recorded++;
  has_room = false;
  to_mint = MINTED_BY(recorded);
  to_revoke = REVOKED_BY(recorded)
}

/* Committer::Commit. A change that does not fit is refused, and may be asked for again. */
inline CommitChange() {
  Reserve();
  if
  :: atomic { has_room -> Record() };
     Stage();
     atomic { Commit() };
     acknowledged = recorded
  :: else
  fi
}

inline Serve() {
  do
  :: CommitChange()
  :: atomic { FORGETS && (DEAD_AT(recorded) & ~forgotten) -> Forget() }
  :: Reclaim()
  od
}

active proctype Daemon() {
  do
  :: {
       if
#if CRASHES > 0
       :: recovering -> Recover()
#endif
       :: else
       fi;
       Serve()
     }
#if CRASHES > 0
     unless { atomic { killed -> Restart() } }
#endif
  od
}

#if CRASHES > 0
active proctype Killer() {
  byte crashes;
end:
  do
  :: atomic { fence > 0 && !killed && crashes < CRASHES -> crashes++; killed = true }
  od
}
#endif
