/* Opens a query: reads the fence, and finds the sandbox's binding that is in force at that value.
 */
#pragma once

#include "state/tables.h"

static __always_inline bool has_passed(__u64 deadline)
{
	return deadline != CF_NEVER && bpf_ktime_get_boot_ns() >= deadline;
}

/* A hook that was preempted may find any number of newer bindings ahead of its own. */
static long skip_newer_binding(__u32 step, struct loop *loop)
{
	struct cf_query *query = &loop->tag->query;
	const struct cf_binding *binding = entry_at(&cf_bindings, query->binding);

	if (!binding || !query->binding || binding->from <= query->fence)
		return 1;
	query->binding = binding->previous;
	return 0;
}

/* Makes a query about this sandbox, under the binding that is in force at the query's fence. */
__noinline int set_subject(struct cf_tag *tag, __u64 handle)
{
	const struct cf_sandbox *sandbox = sandbox_by_handle(handle);
	const struct cf_binding *binding;
	struct loop loop = {tag};

	if (!tag)
		return 0;
	tag->query.subject = handle;
	tag->query.binding = sandbox ? load_acquire(sandbox->binding) : 0;
	bpf_loop(MAX_STEPS, skip_newer_binding, &loop, 0);
	binding = entry_at(&cf_bindings, tag->query.binding);
	if (binding && cf_handle(binding->sandbox_id, slot_of(handle)) == handle &&
	    binding->from <= tag->query.fence) {
		tag->query.epoch = binding->epoch;
	} else {
		tag->query.binding = 0;
		tag->query.epoch = tag->epoch;
	}
	return 0;
}

/* A hook reads the fence once, and makes all its decisions at that value. */
static __always_inline void read_fence(struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const struct cf_fence *fence = entry_at(&cf_fence, 0);

	/* A lease vouches for the commits before it, so it must be no newer than the fence. */
	tag->query.lease = config ? load_acquire(config->lease) : 0;
	/* The daemon stores the fence after the entries of a commit, and this reads it before them.
	 */
	tag->query.fence = fence ? load_acquire(fence->value) : 0;
	tag->query.gave_up = tag->query.own_name_only = false;
	tag->query.other_task = 0;
}

static __always_inline void open_query(struct cf_tag *tag)
{
	read_fence(tag);
	set_subject(tag, tag->handle);
}

static __always_inline const struct cf_class_terms *terms_of(const struct cf_tag *tag,
							     const struct cf_binding *binding)
{
	__u64 cls = tag->query.cls;

	barrier_var(cls);
	return binding && cls < CF_CLASSES ? &binding->classes[cls] : NULL;
}

static __always_inline __u64 end_of_prerequisites(const struct cf_query *query,
						  const struct cf_class_terms *terms)
{
	const __u64 end =
		terms->unleased_until > query->lease ? terms->unleased_until : query->lease;

	return end < terms->prerequisites_until ? end : terms->prerequisites_until;
}

static __always_inline void set_object(struct cf_tag *tag, enum cf_object_kind kind, __u32 first,
				       __u32 second, __u32 third)
{
	/* A class with no scope is stored as a rule for [::]/0, which this endpoint matches. */
	tag->query.object = (struct cf_object){kind, {first, second, third}, {.ipv6 = true}};
	tag->query.constraints = (struct cf_match_constraints){};
}
