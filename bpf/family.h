/* What is inside a sandbox: its own tasks and objects, and those of the sandboxes beneath it. */
#pragma once

#include "watches.h"

static __always_inline __u64 parent_of(__u64 handle)
{
	const struct cf_sandbox *sandbox = sandbox_behind(handle);

	return sandbox ? sandbox->parent : 0;
}

__noinline int descends_from(__u64 handle, __u64 ancestor)
{
	for (int level = 0; level < CF_MAX_NESTING; level++) {
		handle = parent_of(handle);
		if (!handle || handle == ancestor)
			break;
	}
	return handle && handle == ancestor;
}

static __always_inline bool is_within(__u64 inner, __u64 outer)
{
	return inner == outer || descends_from(inner, outer);
}

static __always_inline bool has_made(const struct cf_tag *tag, const struct cf_note *note)
{
	return note && note->owner && is_within(note->owner, tag->handle);
}

static __always_inline bool owns(const struct cf_tag *tag, __u64 object)
{
	const __u64 *owner = bpf_map_lookup_elem(&cf_owners, &object);

	return owner && is_within(*owner, tag->handle);
}

static __always_inline bool claim(const struct cf_tag *tag, __u64 object)
{
	return owns(tag, object) || !add_listing(&cf_owners, object, &tag->handle, BPF_ANY);
}

static __always_inline void disown(__u64 object)
{
	drop_listing(&cf_owners, object);
}

/* A dormant task is not, or tracing it would be a way out. */
static __always_inline bool is_inside(const struct cf_tag *tag, __u64 task)
{
	const struct cf_tag *other = tag_of(task);

	return other && READ_ONCE(other->dormancy) == CF_AWAKE &&
	       is_within(READ_ONCE(other->handle), tag->handle);
}

/* A pid whose task is gone leads nowhere. */
static __always_inline bool is_outside(const struct cf_tag *tag, const struct pid *pid)
{
	const struct hlist_node *task = BPF_CORE_READ(pid, tasks[0].first);

	return task && !is_inside(tag, (__u64)CONTAINER_OF(task, struct task_struct, pid_links));
}
