/* userspace/kernel/recovery.cc. */
byte adopting; /* The slot that a loop over a table has come to. */

/* The maps, the store and a running hook are all that is left of the last daemon. */
inline Restart() {
  Empty(taken); Empty(retired); Empty(unneeded); Empty(unlinked);
  for (i : CAP_A .. CAP_D) { slot_of[i] = 0 }
  for (i : 1 .. CAPABILITIES) { capability_rules[i] = 0 }
  for (i : 1 .. CEILINGS) { ceiling_key[i] = 0; ceiling_users[i] = 0; ceiling_rules[i] = 0 }
  grace_started = false; hook_awaited = false; has_room = false;
  to_mint = 0; to_revoke = 0; to_unlink = 0; staging = 0; new_slot = 0; filled = 0; adopting = 0;
  /* CheckSameHistory must not turn the daemon away. */
  CHECK(acknowledged_holds, acknowledged <= fence && (recorded == fence || recorded == fence + 1));
  killed = false; recovering = true
}

inline AdoptCeilings() {
  i = bindings[newest_binding].ceiling;
  ceiling_users[i] = 1;
  ceiling_key[i] = KEY_OF(bindings[newest_binding].epoch);
  taken.ceiling_set = BIT(i)
}

inline AdoptSandboxes() {
  atomic {
    if
    :: bindings[newest_binding].from > fence -> newest_binding = bindings[newest_binding].previous
    :: else
    fi;
    AdoptCeilings()
  }
}

#define IN_GRAPH(c) (c && created_at[c] <= recorded && !HAS(forgotten, c))
#ifdef KEEP_HALF_STAGED
#define WAS_COMMITTED(s) true
#else
#define WAS_COMMITTED(s) (capabilities[s].from <= fence)
#endif

inline AdoptCapabilities() {
  do
  :: atomic {
       adopting < CAPABILITIES -> adopting++;
       i = capabilities[adopting].id;
       ADD(taken.capability_set, (i != 0) << adopting);
       if
       :: IN_GRAPH(i) && WAS_COMMITTED(adopting) ->
          slot_of[i] = adopting;
          if
          :: revocation_at[i] <= recorded && revocation_at[i] < capabilities[adopting].revoked_at ->
             capabilities[adopting].revoked_at = revocation_at[i]
          :: else
          fi
       :: !i
       :: else ->
#ifndef HIDE_FORGOTTEN
          capabilities[adopting].from =
              (WAS_COMMITTED(adopting) -> capabilities[adopting].from : NEVER);
#else
          capabilities[adopting].from = NEVER;
#endif
          ADD(retired.capability_set, BIT(adopting))
       fi
     }
  :: atomic { adopting == CAPABILITIES -> adopting = 0 }; break
  od
}

inline AdoptRules() {
  i = head;
  do
  :: i ->
     ADD(taken.rule_set, BIT(i));
     j = (rules[i].owner_kind == OWNER_CEILING -> rules[i].owner : rules[i].capability);
     if
     :: rules[i].owner_kind == OWNER_CEILING && ceiling_users[j] -> ADD(ceiling_rules[j], BIT(i))
     :: rules[i].owner_kind != OWNER_CEILING && slot_of[capabilities[j].id] == j ->
        ADD(capability_rules[j], BIT(i))
     :: else -> ADD(retired.rule_set, BIT(i))
     fi;
     i = rules[i].next
  :: else -> break
  od
}

inline ClearOldBindings() {
  do
  :: atomic {
       adopting < BINDINGS -> adopting++;
       if
       :: adopting != newest_binding && bindings[adopting].epoch ->
          WriteBinding(adopting, 0, 0, 0, 0, 0)
       :: else
       fi
     }
  :: atomic { adopting == BINDINGS -> adopting = 0; taken.binding_set = BIT(newest_binding) }; break
  od
}

/* Sets `found` to the ports of an owner's linked rules: what they allow, and 4 bits up what not. */
inline ReadRules(is_ceiling, s) {
  found = 0;
  j = head;
  do
  :: j ->
     if
     :: (is_ceiling -> rules[j].owner_kind == OWNER_CEILING && rules[j].owner == s :
                       rules[j].capability == s) ->
        ADD(found, rules[j].ports << (4 * rules[j].excludes))
     :: else
     fi;
     j = rules[j].next
  :: else -> break
  od
}

/* What is as old as the last reply must hold. What is newer and was recorded must be whole. */
#define CHECK_PART(stamp, condition) \
  if \
  :: stamp <= acknowledged -> CHECK(acknowledged_holds, condition) \
  :: else -> CHECK(commit_is_whole, condition) \
  fi

hidden byte present, id_here;

/* Compares the maps with the store, without trusting the daemon's memory. */
inline CheckRecovered() {
  present = 0;
  for (i : 1 .. CAPABILITIES) {
    id_here = capabilities[i].id;
    if
    :: id_here ->
       CHECK(commit_is_whole, IN_GRAPH(id_here) && !HAS(present, id_here));
       ADD(present, BIT(id_here));
       ReadRules(false, i);
       CHECK_PART(created_at[id_here], capabilities[i].from == created_at[id_here] &&
                  found == (scope_of[id_here] | (exceptions_of[id_here] << 4)));
       CHECK_PART(revocation_at[id_here], capabilities[i].revoked_at ==
                  (revocation_at[id_here] <= fence -> revocation_at[id_here] : NEVER))
    :: else
    fi
  }
  for (i : CAP_A .. CAP_D) { CHECK_PART(created_at[i], (HAS(present, i) == IN_GRAPH(i))) }
  ReadRules(true, bindings[newest_binding].ceiling);
  CHECK_PART(recorded, (SAME_TERMS && found == (ALL_PORTS | (denied_by[KEY_AT(fence)] << 4))))
}

inline Recover() {
  AdoptSandboxes();
  AdoptCapabilities();
  atomic { AdoptRules(); StartGrace() };
  ReclaimAll();
  ClearOldBindings();
  atomic {
    for (i : CAP_A .. CAP_D) { ADD(to_mint, (IN_GRAPH(i) && !slot_of[i]) << i) }
    CHECK(reserved_room_suffices, FITS(to_mint, recorded))
  };
  Stage();
  atomic { Commit(); CheckRecovered(); recovering = false }
}
