/* The one decision that every hook shares: does a capability of this sandbox cover the object, and
 * does the sandbox's epoch allow it? Both are answered at one value of the fence.
 */
#pragma once

#include "decide/rules.h"
#include "state/bindings.h"

static __always_inline enum cf_reason
capability_reason(const struct cf_query *query, const struct cf_capability *capability, bool leased)
{
	if (capability->from > query->fence)
		return CF_NO_CAPABILITY;
	return cf_capability_reason((struct cf_capability_facts){
		.revoked = READ_ONCE(capability->revoked_at) <= query->fence,
		.expired = has_passed(capability->expires),
		.lease_lapsed = leased && has_passed(query->lease),
	});
}

static __always_inline bool meets_constraints(const struct cf_query *query,
					      const struct cf_rule *grant)
{
	const struct cf_match_constraints *constraints = &query->constraints;

	if (constraints->undelegated && grant->origin != CF_MINTED)
		return false;
	if (constraints->by_name && (!grant->names_file || query->place.names_below ||
				     grant->key.place[0] != query->place.node))
		return false;
	return !is_in_trie(query) || !grant->names ||
	       !(constraints->no_names || grant->names == constraints->other_names);
}

/* One step of the search through the sandbox's grants. It keeps the capability that passes the most
 * checks, and stops at a live one. While later steps search a grant's exceptions, that grant waits
 * in `candidate`.
 */
static long consider_grant(__u32 step, struct loop *loop)
{
	struct cf_query *query = &loop->tag->query;
	const __u32 candidate = query->place.candidate;
	const __u32 found = next_rule(query, candidate ? &query->rules : &query->grants);
	const struct cf_capability *capability;
	const struct cf_sandbox *sandbox;
	const struct cf_rule *grant;
	enum cf_reason reason;

	if (candidate && !found && !query->rules.done)
		return 0;
	query->place.candidate = 0;
	grant = rule_at(candidate ?: found);
	capability = grant ? entry_at(&cf_capabilities, grant->capability) : NULL;
	if (!capability)
		return query->grants.done ? 1 : 0;
	reason = capability_reason(query, capability, grant->origin == CF_LEASED);
	if (reason <= query->reason || !meets_constraints(query, grant))
		return 0;
	if (candidate ? found : grant->has_exceptions && ignores_case(query) && grant->names) {
		query->excluded |= reason == CF_ALLOWED;
		return 0;
	}
	if (!candidate && grant->has_exceptions) {
		sandbox = subject_of(loop->tag);
		if (!sandbox)
			return 1;
		start_search(query, &query->rules, CF_OWNER_CAPABILITY, grant->capability,
			     &sandbox->summary);
		query->place.candidate = found;
		return 0;
	}
	query->reason = reason;
	query->capability = capability->id;
	query->capability_slot = grant->capability;
	query->capability_names = grant->names;
	query->leased = grant->origin == CF_LEASED;
	query->grants.done = reason == CF_ALLOWED;
	return query->grants.done ? 1 : 0;
}

static __always_inline __u32 match_ceiling(struct cf_tag *tag)
{
	const struct cf_class_terms *terms =
		terms_of(tag, entry_at(&cf_bindings, tag->query.binding));
	const struct cf_ceiling *ceiling;

	ceiling = terms && terms->ceiling ? entry_at(&cf_ceilings, terms->ceiling) : NULL;
	if (ceiling && ceiling->summary.names.lengths && ignores_case(&tag->query))
		return MATCH_EXCLUDE;
	return ceiling ? match_rules(tag, CF_OWNER_CEILING, terms->ceiling, &ceiling->summary) : 0;
}

/* What the epoch says of a live capability. `matches` is the result of match_ceiling. */
static __always_inline enum cf_reason policy_reason(const struct cf_tag *tag, __u32 matches)
{
	const struct cf_binding *binding = entry_at(&cf_bindings, tag->query.binding);
	const struct cf_class_terms *terms = terms_of(tag, binding);

	if (!binding || !terms)
		return CF_LIMIT;
	return cf_policy_reason((struct cf_policy_facts){
		.prerequisite_missing = has_passed(end_of_prerequisites(&tag->query, terms)),
		.suspended = binding->suspended,
		.stale_epoch = terms->stale,
		.out_of_policy = matches != MATCH_ALLOW,
	});
}

/* After the search through the grants. */
static __always_inline struct cf_access_facts
access_facts(const struct cf_query *query, const struct cf_sandbox *sandbox, enum cf_reason policy)
{
	return (struct cf_access_facts){
		.capability = query->reason,
		.policy = policy,
		.by_name = query->constraints.by_name,
		.learning = sandbox->learning && cf_can_be_waived(query->cls),
		.excepted = query->excluded,
	};
}

/* Decides on the query's object, and leaves the class, reason and capability in the query. */
__noinline enum cf_reason decide(struct cf_tag *tag, enum cf_class cls)
{
	const struct cf_sandbox *sandbox;
	struct loop loop = {tag};
	struct cf_access_facts facts;
	struct cf_query *query;
	__u32 matches;

	if (!tag)
		return CF_LIMIT;
	query = &tag->query;
	query->cls = cls;
	query->waived = false;
	sandbox = subject_of(tag);
	if (!sandbox || !query->binding)
		return query->reason = CF_LIMIT;
	query->reason = CF_NO_CAPABILITY;
	query->excluded = false;
	query->place.candidate = 0;
	start_search(query, &query->grants, CF_OWNER_SANDBOX, slot_of(query->subject),
		     &sandbox->summary);
	bpf_loop(MAX_STEPS, consider_grant, &loop, 0);
	if (!query->grants.done)
		return query->reason = CF_LIMIT;
	facts = access_facts(query, sandbox, CF_ALLOWED);
	/* The policy can't lift a denial. But a rename must learn of a deny rule even so. */
	if (cf_access_reason(facts) != CF_ALLOWED && !query->constraints.changes_entry)
		return query->reason = cf_access_reason(facts);
	matches = match_ceiling(tag);
	facts = access_facts(query, sandbox, policy_reason(tag, matches));
	query->reason = cf_access_reason(facts);
	query->excluded =
		(facts.excepted && facts.capability != CF_ALLOWED) || matches > MATCH_ALLOW;
	if (cf_is_waived(facts)) {
		query->waived = query->reason == CF_ALLOWED;
		query->capability = query->capability_slot = query->capability_names = 0;
		query->leased = false;
	}
	return query->reason;
}
