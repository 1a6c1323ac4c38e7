/* What is inside a sandbox: its own tasks and objects, and those of the sandboxes beneath it. */
#pragma once

#include "state/file_hints.h"
#include "state/shares.h"

static __always_inline __u64 parent_of(__u64 handle)
{
	const struct cf_sandbox *sandbox = sandbox_by_handle(handle);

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

static __always_inline bool has_made(const struct cf_tag *tag, const struct cf_inode_state *state)
{
	return state && state->owner && is_within(state->owner, tag->handle);
}

static __always_inline bool is_owned_within(__u64 object, __u64 handle)
{
	const __u64 *owner = bpf_map_lookup_elem(&cf_owners, &object);

	return owner && *owner && is_within(*owner, handle);
}

static __always_inline bool owns(const struct cf_tag *tag, __u64 object)
{
	return is_owned_within(object, tag->handle);
}

__noinline int claim_object(const struct cf_tag *tag, __u64 object)
{
	const __u64 handle = tag ? tag->handle : 0;

	if (!tag || owns(tag, object))
		return tag != NULL;
	if (!may_add_object(tag->slot) || insert_by_address(&cf_owners, object, &handle, BPF_ANY))
		return false;
	count_objects(tag->slot, 1);
	return true;
}

static __always_inline void release_object(__u64 object)
{
	const __u64 owner = delete_by_address(&cf_owners, object);

	if (owner && sandbox_by_handle(owner))
		count_objects(slot_of(owner), -1);
}

/* A deferred task does not count as inside, or tracing it would be a way out of the sandbox. */
static __always_inline bool is_inside(const struct cf_tag *tag, __u64 task)
{
	const struct cf_tag *other = tag_of(task);
	/* A new tag gets its handle last, and until then its state reads as CF_ENFORCED. */
	const __u64 handle = other ? load_acquire(other->handle) : 0;

	return other && state_of(other) == CF_ENFORCED && is_within(handle, tag->handle);
}

/* The daemon pauses a process by freezing its cgroup. No other task may then write its memory. */
static __always_inline bool is_paused(__u64 task)
{
	return BPF_CORE_READ((struct task_struct *)task, cgroups, dfl_cgrp, flags) >> CGRP_FREEZE &
	       1;
}

static __always_inline __u64 task_of_pid(const struct pid *pid)
{
	const struct hlist_node *link = BPF_CORE_READ(pid, tasks[0].first);

	return link ? (__u64)CONTAINER_OF(link, struct task_struct, pid_links) : 0;
}

/* A pid whose task is gone is not outside: nothing can be reached through it. */
static __always_inline bool is_outside(const struct cf_tag *tag, const struct pid *pid)
{
	const __u64 task = task_of_pid(pid);

	return task && !is_inside(tag, task);
}

/* The number of a task in the reader's pid namespace, which the iterator never leaves. */
static __always_inline int number_for_reader(struct task_struct *task)
{
	const struct task_struct *reader = bpf_get_current_task_btf();
	const void *pid = BPF_CORE_READ(task, thread_pid);
	const struct upid *id = pid + bpf_core_field_offset(struct pid, numbers) +
				reader->thread_pid->level * bpf_core_type_size(struct upid);

	return BPF_CORE_READ(id, nr);
}

static __always_inline const struct fown_struct *owner_of(__u64 file)
{
	const struct file___inline_owner *older = (const struct file___inline_owner *)file;

	if (bpf_core_field_exists(older->f_owner))
		return __builtin_preserve_access_index(&older->f_owner);
	return BPF_CORE_READ((struct file *)file, f_owner);
}

/* Whether the file's SIGIO goes outside the sandbox, as it may if the file came from there. */
__noinline int signals_outside(const struct cf_tag *tag, __u64 file)
{
	const struct fown_struct *owner = owner_of(file);
	const struct pid *pid = BPF_CORE_READ(owner, pid);

	if (!pid)
		return false;
	if (!tag || BPF_CORE_READ(owner, pid_type) > PIDTYPE_TGID)
		return true;
	return is_outside(tag, pid);
}
