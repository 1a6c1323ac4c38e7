/* userspace/kernel/mirror.cc, and the linking half of rule_table.cc. */
byte staging;  /* The capability that is being staged. */
byte new_slot; /* Its slot, or that of the ceiling. */
byte filled;   /* A rule or a binding that is written and not yet linked. */

#define COUNT(s) (HAS(s, 1) + HAS(s, 2) + HAS(s, 3) + HAS(s, 4) + \
                  HAS(s, 5) + HAS(s, 6) + HAS(s, 7) + HAS(s, 8))
#define CEILING_FOR(key) (ceiling_key[1] == key -> 1 : (ceiling_key[2] == key -> 2 : 0))
#define KEY_AT(f) KEY_OF(EPOCH_AT(f))
#define NEW_CEILINGS(f) (!CEILING_FOR(KEY_AT(f)))
#define ENTRIES_FOR(set, c) (HAS(set, c) * (1 + (exceptions_of[c] != 0)))

/* CheckRoom, for the capabilities in `set` and the binding of fence `f`. */
#define FITS(set, f) \
  (COUNT(taken.binding_set) < BINDINGS && \
   COUNT(taken.ceiling_set) + NEW_CEILINGS(f) <= CEILINGS && \
   COUNT(taken.capability_set) + COUNT(set) <= CAPABILITIES && \
   COUNT(taken.rule_set) + NEW_CEILINGS(f) * (1 + (denied_by[KEY_AT(f)] != 0)) + \
     ENTRIES_FOR(set, CAP_A) + ENTRIES_FOR(set, CAP_B) + \
     ENTRIES_FOR(set, CAP_C) + ENTRIES_FOR(set, CAP_D) <= RULES)

bool has_room;

inline CheckRoom() {
  i = recorded + 1;
  found = MINTED_BY(i);
  has_room = FITS(found, i)
}

inline Reserve() {
  atomic { recorded < LAST_FENCE -> CheckRoom() };
  if
  :: has_room
  :: else -> ReclaimAll(); atomic { CheckRoom() }
  fi
}

inline Take(pool, size, result) {
  result = 1;
  do :: HAS(pool, result) -> result++ :: else -> break od;
  CHECK(reserved_room_suffices, result <= size);
  ADD(pool, BIT(result))
}

inline Insert(kind, an_owner, a_capability, some_ports, is_exclusion, is_qualified, linked) {
  atomic {
    Take(taken.rule_set, RULES, filled);
    WriteRule(filled, kind, an_owner, head, a_capability, some_ports, is_exclusion, is_qualified)
  };
  atomic { head = filled; ADD(linked, BIT(filled)); filled = 0 }
}

inline StageCapability() {
  atomic {
    to_mint -> Pop(to_mint);
    staging = i;
    Take(taken.capability_set, CAPABILITIES, new_slot);
    slot_of[staging] = new_slot;
    found = (revocation_at[staging] <= recorded -> revocation_at[staging] : NEVER);
    WriteCapability(new_slot, created_at[staging], found)
  };
  capabilities[new_slot].id = staging;
  if
  :: exceptions_of[staging] ->
     Insert(OWNER_CAPABILITY, new_slot, new_slot, exceptions_of[staging], 1, 0,
            capability_rules[new_slot])
  :: else
  fi;
  Insert(OWNER_SANDBOX, SANDBOX_SLOT, new_slot, scope_of[staging], 0,
         (exceptions_of[staging] != 0), capability_rules[new_slot])
}

inline StageCeiling() {
  if
  :: atomic { !NEW_CEILINGS(recorded) -> new_slot = CEILING_FOR(KEY_AT(recorded)) }
  :: atomic {
       NEW_CEILINGS(recorded) ->
       Take(taken.ceiling_set, CEILINGS, new_slot);
       ceiling_key[new_slot] = KEY_AT(recorded);
       ClearCeiling(new_slot)
     };
     summaries[new_slot] = 1;
     Insert(OWNER_CEILING, new_slot, 0, ALL_PORTS, 0, 0, ceiling_rules[new_slot]);
     if
     :: denied_by[ceiling_key[new_slot]] ->
        Insert(OWNER_CEILING, new_slot, 0, denied_by[ceiling_key[new_slot]], 1, 0,
               ceiling_rules[new_slot])
     :: else
     fi
  fi
}

#define SAME_TERMS (bindings[newest_binding].epoch == EPOCH_AT(recorded) && \
                    bindings[newest_binding].suspended == SUSPENDED_AT(recorded))

inline StageBinding() {
  if
  :: !SAME_TERMS ->
     StageCeiling();
     atomic {
       ceiling_users[new_slot]++;
       Take(taken.binding_set, BINDINGS, filled);
       i = EPOCH_AT(recorded);
       WriteBinding(filled, i, recorded, newest_binding, new_slot, SUSPENDED_AT(recorded))
     };
     atomic {
       ADD(retired.binding_set, BIT(newest_binding) & ~1);
       newest_binding = filled;
       filled = 0
     }
  :: else
  fi
}

inline Stage() {
  do
  :: StageCapability()
  :: atomic {
       !to_mint && to_revoke -> Pop(to_revoke);
       capabilities[slot_of[i]].revoked_at = recorded
     }
  :: !to_mint && !to_revoke -> break
  od;
  StageBinding()
}

inline Commit() {
  fence = recorded;
  staging = 0; new_slot = 0
}
