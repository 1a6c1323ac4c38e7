/* include/capfence/maps.h, and a hook's cf_query. Slot 0 of each table means "none". */
#define BINDINGS 3
#define CEILINGS 2
#define CAPABILITIES 3
#define RULES 8

#define OWNER_SANDBOX 1
#define OWNER_CAPABILITY 2
#define OWNER_CEILING 3
#define SANDBOX_SLOT 1

typedef Binding { byte epoch, from, previous, ceiling, suspended }
typedef Capability { byte id, from, revoked_at }
typedef Rule { byte owner_kind, owner, next, capability, ports; bit excludes, has_exceptions }

byte fence;
byte newest_binding; /* cf_sandbox.binding */
byte head;           /* There is one bucket, so every look-up passes every rule. */
Binding bindings[BINDINGS + 1];
byte summaries[CEILINGS + 1]; /* cf_ceilings, for one prefix length. */
Capability capabilities[CAPABILITIES + 1];
Rule rules[RULES + 1];

/* `rule` is the next entry of the chain, and `at` the one that advance_cursor has just returned. */
typedef Cursor { byte rule, at }
typedef Query {
  byte seen_fence, port, binding, ceiling, slot, standing, matches, reason, named;
  Cursor grants, others
}
Query query;
bool hook_running;
bool hook_awaited; /* It was running when the grace period began. */

/* Whenever a slot is cleared or filled, each index that still leads to it, in the maps or in the
 * hook, becomes DANGLING. The code does no such thing: this is how the model tells an entry from a
 * later one in the same slot.
 */
#define DANGLING 15
#define SPOIL(index, target) index = (index == target -> DANGLING : index)
#define INTACT(index) CHECK(entry_is_intact, index != DANGLING)

inline SpoilBinding(s) {
  SPOIL(newest_binding, s); SPOIL(query.binding, s);
  for (j : 1 .. BINDINGS) { SPOIL(bindings[j].previous, s) }
}

inline SpoilCeiling(s) {
  SPOIL(query.ceiling, s);
  for (j : 1 .. BINDINGS) { SPOIL(bindings[j].ceiling, s) }
}

inline SpoilCapability(s) {
  SPOIL(query.slot, s);
  for (j : 1 .. RULES) { SPOIL(rules[j].capability, s) }
}

inline SpoilRule(s) {
  SPOIL(head, s);
  SPOIL(query.grants.rule, s); SPOIL(query.grants.at, s);
  SPOIL(query.others.rule, s); SPOIL(query.others.at, s);
  for (j : 1 .. RULES) { SPOIL(rules[j].next, s) }
}

/* Writing an entry is one step. A hook that could see half of it would fail entry_is_intact. */
inline WriteBinding(s, an_epoch, a_from, a_previous, a_ceiling, is_suspended) {
  SpoilBinding(s);
  bindings[s].epoch = an_epoch; bindings[s].from = a_from; bindings[s].previous = a_previous;
  bindings[s].ceiling = a_ceiling; bindings[s].suspended = is_suspended
}

inline ClearCeiling(s) {
  SpoilCeiling(s);
  summaries[s] = 0
}

inline WriteCapability(s, a_from, a_revoked_at) {
  SpoilCapability(s);
  capabilities[s].id = 0; capabilities[s].from = a_from; capabilities[s].revoked_at = a_revoked_at
}

inline WriteRule(s, kind, an_owner, a_next, a_capability, some_ports, is_exclusion, is_qualified) {
  SpoilRule(s);
  rules[s].owner_kind = kind; rules[s].owner = an_owner; rules[s].next = a_next;
  rules[s].capability = a_capability; rules[s].ports = some_ports;
  rules[s].excludes = is_exclusion; rules[s].has_exceptions = is_qualified
}
