/* Adds and drops tags, and moves a task into a sandbox beneath its own. */
#pragma once

#include "state/namespaces.h"
#include "state/terminals.h"

#include <capfence/inside.h>

/* The count rises first, so the daemon never reclaims a slot that is about to get a task. */
static __always_inline int add_tag(__u64 task, struct cf_sandbox *sandbox, __u32 slot,
				   const struct cf_tag *value)
{
	long error;

	atomic_add_ordered(sandbox->tasks, 1);
	error = bpf_map_update_elem(&cf_tags, &task, value, BPF_NOEXIST);
	if (error)
		atomic_sub_ordered(sandbox->tasks, 1);
	else
		count_tasks(slot, 1);
	return error;
}

static __always_inline void drop_tag(__u64 task)
{
	const struct cf_tag *tag = tag_of(task);
	struct cf_sandbox *sandbox;
	__u32 slot;

	if (!tag)
		return;
	slot = tag->slot;
	sandbox = entry_at(&cf_sandboxes, slot);
	if (bpf_map_delete_elem(&cf_tags, &task) || !sandbox)
		return;
	count_tasks(slot, -1);
	atomic_sub_ordered(sandbox->tasks, 1);
}

/* Moves the caller into a sandbox beneath its own, and returns an errno as inside.h has it. The tag
 * keeps its epoch, since nothing makes the caller load another filter.
 */
__noinline int enter_descendant(struct cf_tag *tag, __u64 handle)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
	struct cf_sandbox *from, *to = sandbox_by_handle(handle);

	if (!handle)
		return CF_IOCTL_DONE;
	from = tag ? sandbox_of(tag) : NULL;
	if (!tag || !from || !to || !descends_from(handle, tag->handle))
		return ESTALE;
	/* Otherwise the child's tasks could reach the other threads through this one. */
	if (BPF_CORE_READ(task, signal, nr_threads) != 1)
		return EINVAL;
	/* As in cf_enter: either this sees the sandbox destroyed, or the daemon sees the task. */
	atomic_add_ordered(to->tasks, 1);
	if (__sync_fetch_and_add(&to->launch_epoch, 0) == CF_NEVER) {
		atomic_sub_ordered(to->tasks, 1);
		return ESTALE;
	}
	if (from->own_mounts)
		to->own_mounts = true;
	note_launch_level(entry_at(&cf_accounts, slot_of(handle)));
	tag->sandbox_id = handle >> CF_SLOT_BITS;
	tag->slot = slot_of(handle);
	store_release(tag->handle, handle);
	atomic_sub_ordered(from->tasks, 1);
	note_terminals(tag->sandbox_id, true);
	return CF_IOCTL_DONE;
}
