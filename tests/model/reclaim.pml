/* The daemon's memory (mirror.h), and userspace/kernel/reclaim.cc. */
typedef Slots { byte binding_set, ceiling_set, capability_set; short rule_set }

Slots taken; /* The four SlotPools. */
Slots retired, unneeded, unlinked;
bool grace_started;

byte slot_of[CAP_D + 1];
short capability_rules[CAPABILITIES + 1];
byte ceiling_key[CEILINGS + 1], ceiling_users[CEILINGS + 1];
short ceiling_rules[CEILINGS + 1];

/* What is left of the loops that are under way. */
byte to_mint, to_revoke;
short to_unlink;

#define IS_EMPTY(g) (!(g.binding_set | g.ceiling_set | g.capability_set | g.rule_set))
#define ADD(set, members) set = set | (members)
#define DROP(set, members) set = set & ~(members)

inline Empty(g) {
  g.binding_set = 0; g.ceiling_set = 0; g.capability_set = 0; g.rule_set = 0
}

inline Move(source, target) {
  target.binding_set = source.binding_set; target.ceiling_set = source.ceiling_set;
  target.capability_set = source.capability_set; target.rule_set = source.rule_set;
  Empty(source)
}

/* Moves the lowest member of a set to `i`. */
inline Pop(set) {
  i = 1;
  do :: HAS(set, i) -> break :: else -> i++ od;
  DROP(set, BIT(i))
}

inline Forget() {
  for (i : CAP_A .. CAP_D) {
    if
    :: revocation_at[i] <= recorded && !HAS(forgotten, i) ->
       ADD(forgotten, BIT(i));
       ADD(retired.capability_set, BIT(slot_of[i]));
       ADD(retired.rule_set, capability_rules[slot_of[i]]);
       capability_rules[slot_of[i]] = 0;
       slot_of[i] = 0
    :: else
    fi
  }
  skip
}

inline StartGrace() {
  grace_started = true;
#ifndef NO_GRACE
  hook_awaited = hook_running
#endif
}

/* RuleTable::Remove, of the rule `i`. */
inline Remove() {
  if
  :: head == i -> head = rules[i].next
  :: else ->
     j = head;
     do :: j && rules[j].next != i -> j = rules[j].next :: else -> break od;
     rules[j].next = (j -> rules[i].next : 0)
  fi
}

inline Unlink() {
  do
  :: atomic { to_unlink -> Pop(to_unlink); Remove() }
  :: else -> break
  od
}

inline Free() {
  do
  :: atomic {
       if
       :: unlinked.binding_set ->
          Pop(unlinked.binding_set); WriteBinding(i, 0, 0, 0, 0, 0); DROP(taken.binding_set, BIT(i))
       :: !unlinked.binding_set && unlinked.ceiling_set ->
          Pop(unlinked.ceiling_set); ClearCeiling(i); DROP(taken.ceiling_set, BIT(i))
       :: !(unlinked.binding_set | unlinked.ceiling_set) && unlinked.capability_set ->
          Pop(unlinked.capability_set); WriteCapability(i, 0, 0); DROP(taken.capability_set, BIT(i))
       :: !(unlinked.binding_set | unlinked.ceiling_set | unlinked.capability_set) &&
          unlinked.rule_set ->
          Pop(unlinked.rule_set); WriteRule(i, 0, 0, 0, 0, 0, 0, 0); DROP(taken.rule_set, BIT(i))
       fi
     }
  :: IS_EMPTY(unlinked) -> break
  od
}

inline ReleaseCeilings() {
  for (i : 1 .. BINDINGS) {
    if
    :: HAS(unlinked.binding_set, i) ->
       j = bindings[i].ceiling;
       ceiling_users[j]--;
       if
       :: !ceiling_users[j] ->
          ADD(unlinked.ceiling_set, BIT(j));
          ADD(unlinked.rule_set, ceiling_rules[j]);
          ceiling_key[j] = 0; ceiling_rules[j] = 0
       :: else
       fi
    :: else
    fi
  }
}

inline EndGracePeriod() {
  Free();
  atomic { Move(unneeded, unlinked); ReleaseCeilings(); to_unlink = unlinked.rule_set };
  Unlink();
#ifdef ONE_GRACE
  Free()
#endif
}

inline StartGraceIfNeeded() {
  if :: IS_EMPTY(unneeded) -> Move(retired, unneeded) :: else fi;
  if :: IS_EMPTY(unneeded) && IS_EMPTY(unlinked) :: else -> StartGrace() fi
}

/* Blocks where the code would return having done nothing. */
inline Reclaim() {
  if
  :: atomic { grace_started && !hook_awaited -> grace_started = false };
     EndGracePeriod();
     atomic { StartGraceIfNeeded() }
  :: atomic { !grace_started && !IS_EMPTY(retired) -> StartGraceIfNeeded() }
  fi
}

inline ReclaimAll() {
  do
  :: Reclaim()
  :: !grace_started && IS_EMPTY(retired) -> break
  od
}
