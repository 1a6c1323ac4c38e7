/* The commits that the daemon is asked for, and the specification: what each fence value allows.
 *
 * There is one sandbox and one class. The objects are the ports 0 to 3 of one address.
 * A has all four except 1 and 3, B has 2, C has 0 to 2 except 2, and D has 2. Nothing allows 3.
 *
 *   Fence  Commit                                   Port 0     Port 1         Port 2
 *   1      bind to epoch 1; grant A, and B from A   A          no capability  A, B
 *   2      grant C                                  A, C       C              A, B
 *   3      revoke A, and with it B                  C          C              revoked
 *   4      roll to epoch 2, which denies port 1     C          out of policy  revoked
 *   5      grant D, which fits only in a used slot  C          out of policy  D
 *   6      roll to epoch 3, with epoch 1's rules    C          C              D
 *   7      suspend                                  suspended  suspended      suspended
 */
#define LAST_FENCE 7
#define NEVER 255

/* Ports, capabilities and slots are kept in sets of bits. */
#define BIT(n) (1 << (n))
#define HAS(set, n) (((set) >> (n)) & 1)
#define ALL_PORTS 15

#define CAP_A 1
#define CAP_B 2
#define CAP_C 3
#define CAP_D 4

/* Constants, by capability:        A    B    C      D */
hidden byte scope_of[5] =      { 0, 15,  4,   7,     4 };
hidden byte exceptions_of[5] = { 0, 10,  0,   4,     0 };
hidden byte created_at[5] =    { 0, 1,   1,   2,     5 };
hidden byte revocation_at[5] = { 0, 3,   3,   NEVER, NEVER };

#define EPOCH_AT(f) (f >= 6 -> 3 : (f >= 4 -> 2 : 1))
#define SUSPENDED_AT(f) (f >= 7)
/* A ceiling allows every port but these. Epochs with the same key share one. */
#define KEY_OF(epoch) (epoch == 2 -> 2 : 1)
hidden byte denied_by[3] = { 0, 0, 2 };

#define THOSE(stamp, test) (((stamp[CAP_A] test) << CAP_A) | ((stamp[CAP_B] test) << CAP_B) | \
                            ((stamp[CAP_C] test) << CAP_C) | ((stamp[CAP_D] test) << CAP_D))
#define MINTED_BY(f) THOSE(created_at, == f)
#define REVOKED_BY(f) THOSE(revocation_at, == f)
#define DEAD_AT(f) THOSE(revocation_at, <= f)

/* enum cf_reason */
#define NO_CAPABILITY 0
#define REVOKED 1
#define SUSPENDED 2
#define OUT_OF_POLICY 3
#define ALLOWED 4
#define LIMIT 5

/* Scratch, with no meaning from one atomic block to the next. */
hidden byte i, j, live, dead, unsure;
hidden int found;

/* Sets `found` to whether a reason, and the capability that it names, are right at fence `f`.
 *
 * Forgetting is not a commit. From then on a dead capability may be named or not, and since its
 * rules are unlinked one at a time, it may be named even for one of its exceptions.
 */
inline IsSpecified(f, object, verdict, culprit) {
  live = 0; dead = 0; unsure = 0;
  for (i : CAP_A .. CAP_D) {
    if
    :: created_at[i] <= f && HAS(scope_of[i], object) ->
       if
       :: revocation_at[i] <= f && HAS(forgotten, i) -> unsure = unsure | BIT(i)
       :: else ->
          if
          :: HAS(exceptions_of[i], object)
          :: else ->
             live = live | ((revocation_at[i] > f) << i);
             dead = dead | ((revocation_at[i] <= f) << i)
          fi
       fi
    :: else
    fi
  }
  if
  :: live ->
     found = HAS(live, culprit) &&
             verdict == (SUSPENDED_AT(f) -> SUSPENDED :
                         (HAS(denied_by[KEY_OF(EPOCH_AT(f))], object) -> OUT_OF_POLICY : ALLOWED))
  :: else ->
     found = (verdict == REVOKED && HAS(dead | unsure, culprit)) ||
             (verdict == NO_CAPABILITY && !dead)
  fi
}
