/* bpf/decide/decision.h and bpf/decide/rules.h.
 *
 * One hook stands for any number: hooks write nothing that another reads, and a second could only
 * make a grace period longer. It can be preempted between any two reads, except those of fields
 * that never change in one entry, where the last read's INTACT vouches for the earlier ones.
 */
#define MATCH_ALLOW 1
#define MATCH_EXCLUDE 2

#ifdef NO_FENCE
#define REACHED(stamp) (stamp != NEVER)
#else
#define REACHED(stamp) (stamp <= query.seen_fence)
#endif

inline skip_newer_binding() {
  do
  :: atomic {
       INTACT(query.binding);
       if
       :: !query.binding || REACHED(bindings[query.binding].from) -> break
       :: else
       fi
     };
     atomic { INTACT(query.binding); query.binding = bindings[query.binding].previous }
  od
}

inline open_query() {
  atomic {
    fence > 0 -> hook_running = true;
    query.seen_fence = fence;
    if :: query.port = 0 :: query.port = 1 :: query.port = 2 :: query.port = 3 fi
  };
  query.binding = newest_binding;
  skip_newer_binding()
}

inline first_in_chain(cursor) {
  cursor.rule = head
}

/* Looks at one more entry, and leaves it in `at` if it covers the object. */
inline advance_cursor(cursor, kind, an_owner) {
  INTACT(cursor.rule);
  i = cursor.rule;
  cursor.rule = rules[i].next;
  cursor.at = (rules[i].owner_kind == kind && rules[i].owner == an_owner &&
               HAS(rules[i].ports, query.port) -> i : 0)
}

inline collect_match() {
  INTACT(query.others.at);
  query.matches = query.matches | (rules[query.others.at].excludes -> MATCH_EXCLUDE : MATCH_ALLOW);
  query.others.at = 0
}

inline match_rules(kind, an_owner) {
  first_in_chain(query.others);
  do
  :: atomic { query.others.at -> collect_match() }
  :: atomic {
       !query.others.at && query.others.rule ->
       INTACT(an_owner);
       advance_cursor(query.others, kind, an_owner)
     }
  :: else -> break
  od
}

inline capability_reason() {
  if
  :: atomic {
       query.slot == DANGLING || REACHED(capabilities[query.slot].from) -> INTACT(query.slot)
     };
     atomic {
       INTACT(query.slot);
       query.standing = (REACHED(capabilities[query.slot].revoked_at) -> REVOKED : ALLOWED)
     }
  :: else
  fi
}

inline is_excepted() {
  if
  :: atomic {
       query.grants.at == DANGLING || rules[query.grants.at].has_exceptions ->
       INTACT(query.grants.at)
     };
     match_rules(OWNER_CAPABILITY, query.slot)
  :: else
  fi
}

inline consider_grant() {
  atomic {
    query.grants.at -> INTACT(query.grants.at);
    query.slot = rules[query.grants.at].capability
  };
  capability_reason();
  if
  :: query.standing > query.reason -> is_excepted()
  :: else
  fi;
  atomic {
    if
    :: query.standing > query.reason && !query.matches ->
       INTACT(query.slot); INTACT(query.grants.at);
       query.reason = query.standing;
       query.named = capabilities[query.slot].id;
       query.grants.rule = (query.reason == ALLOWED -> 0 : query.grants.rule)
    :: else
    fi;
    query.grants.at = 0; query.slot = 0; query.standing = NO_CAPABILITY; query.matches = 0
  }
}

inline match_ceiling() {
  atomic { INTACT(query.binding); query.ceiling = bindings[query.binding].ceiling };
  if
  :: atomic { query.ceiling == DANGLING || summaries[query.ceiling] -> INTACT(query.ceiling) };
     match_rules(OWNER_CEILING, query.ceiling)
  :: else
  fi
}

inline policy_reason() {
  INTACT(query.binding);
  query.reason = (bindings[query.binding].suspended -> SUSPENDED :
                  (query.matches == MATCH_ALLOW -> ALLOWED : OUT_OF_POLICY))
}

inline decide() {
  if
  :: atomic { query.binding -> first_in_chain(query.grants) };
     do
     :: atomic {
          !query.grants.at && query.grants.rule ->
          advance_cursor(query.grants, OWNER_SANDBOX, SANDBOX_SLOT)
        }
     :: consider_grant()
     :: !query.grants.at && !query.grants.rule && query.reason != ALLOWED -> break
     :: !query.grants.at && !query.grants.rule && query.reason == ALLOWED ->
        match_ceiling();
        atomic { policy_reason() };
        break
     od
  :: else -> query.reason = LIMIT
  fi
}

inline CheckVerdict() {
  IsSpecified(query.seen_fence, query.port, query.reason, query.named);
  if
  :: recovering -> CHECK(recovery_changes_no_verdict, found)
  :: else -> CHECK(verdict_is_specified, found)
  fi
}

/* Pausing it while the daemon dies loses nothing, since dying writes to no map. */
active proctype Hook() provided (!killed) {
  do
  :: open_query();
     decide();
     atomic {
       CheckVerdict();
       query.seen_fence = 0; query.port = 0; query.binding = 0; query.ceiling = 0;
       query.matches = 0; query.reason = NO_CAPABILITY; query.named = 0;
       hook_running = false; hook_awaited = false
     }
  od
}
