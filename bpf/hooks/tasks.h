/* The life of a tag: set by a launcher, inherited at fork, narrowed to a child sandbox, dropped
 * with the task. */
#pragma once

#include "decide/jailers.h"

#include <capfence/inside.h>

/* The count rises first, so the daemon never reclaims a slot that is about to get a task. */
static __always_inline int add_tag(__u64 task, struct cf_sandbox *sandbox, __u32 slot,
				   const struct cf_tag *value)
{
	long error;

	__sync_fetch_and_add(&sandbox->tasks, 1);
	error = bpf_map_update_elem(&cf_tags, &task, value, BPF_NOEXIST);
	if (error)
		__sync_fetch_and_sub(&sandbox->tasks, 1);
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
	__sync_fetch_and_sub(&sandbox->tasks, 1);
}

static __always_inline int inherit_tag(struct cf_tag *tag, __u64 child)
{
	const struct cf_fence *fence = entry_at(&cf_fence, 0);
	const struct cf_account *family = family_account_at(tag->slot);
	struct cf_sandbox *sandbox = sandbox_of(tag);

	if (family && READ_ONCE(family->forks_held))
		return -EAGAIN;
	/* A destroyed sandbox can't fork, so it can't outrun the killing of its tasks. */
	if (fence && sandbox && READ_ONCE(sandbox->destroyed_at) > READ_ONCE(fence->value) &&
	    may_add_task(tag->slot) && !add_tag(child, sandbox, tag->slot, tag))
		return 0;
	set_object(tag, CF_OBJECT_FORK, 0, 0, 0);
	return refuse_with(tag, CF_LIMIT, EPERM);
}

SEC("lsm/task_alloc")
int BPF_PROG(cf_task_alloc, struct task_struct *child)
{
	struct cf_tag *tag = current_tag();

	/* There is a tag here already if an earlier task's could not be deleted, or if the programs
	 * of two daemons overlap during a restart.
	 */
	drop_tag((__u64)child);
	return tag ? as_verdict(inherit_tag(tag, (__u64)child)) : 0;
}

SEC("lsm/task_free")
int BPF_PROG(cf_task_free, struct task_struct *task)
{
	drop_tag((__u64)task);
	return 0;
}

static __always_inline int tag_self(const struct cf_launch *launch, struct cf_sandbox *sandbox)
{
	const __u64 task = bpf_get_current_task();
	struct cf_tag *tag;
	int error;

	error = add_tag(task, sandbox, launch->slot, &blank.tag);
	if (error)
		return error;
	tag = tag_of(task);
	if (!tag)
		return -ENOENT;
	tag->sandbox_id = launch->sandbox_id;
	tag->epoch = launch->epoch;
	tag->slot = launch->slot;
	tag->dormancy = launch->awaits ? CF_DORMANT : CF_AWAKE;
	if (launch->awaits)
		describe_program(&tag->awaited, file_at(launch->fd));
	tag->handle = cf_handle(launch->sandbox_id, launch->slot);
	return 0;
}

#define LONGEST_DORMANCY (60 * 1000000000ULL)

/* Tags the caller, and returns 0 or an errno. */
SEC("syscall")
int cf_enter(struct cf_launch *arguments)
{
	const struct cf_launch launch = *arguments;
	struct cf_sandbox *sandbox = entry_at(&cf_sandboxes, launch.slot);
	struct cf_account *account = entry_at(&cf_accounts, launch.slot);
	const struct cf_config *config = entry_at(&cf_config, 0);
	int error;

	if (!sandbox || !account || !config)
		return ESTALE;
	if (launch.awaits && !file_at(launch.fd))
		return EBADF;
	if (launch.awaits || has_own_mounts())
		sandbox->own_mounts = true;
	error = tag_self(&launch, sandbox);
	if (error)
		return -error;
	/* The daemon raises launch_epoch or `unloading`, and then lists the tags. This adds a tag
	 * and then reads them. With a full barrier on each side, one of them sees the other.
	 */
	if (__sync_fetch_and_add(&sandbox->launch_epoch, 0) > launch.epoch ||
	    READ_ONCE(sandbox->id) != launch.sandbox_id || READ_ONCE(config->unloading)) {
		drop_tag(bpf_get_current_task());
		return ESTALE;
	}
	if (launch.awaits) {
		if (has_passed(account->wake_by) || READ_ONCE(sandbox->tasks) == 1)
			account->jailers = 0;
		__sync_fetch_and_add(&account->jailers, 1);
		account->wake_by = bpf_ktime_get_boot_ns() + LONGEST_DORMANCY;
	}
	if (launch.slot != CF_PROBE_SLOT)
		note_terminals(launch.sandbox_id, false);
	return 0;
}

/* A launch is recorded once its command runs. */
SEC("lsm/bprm_committed_creds")
int BPF_PROG(cf_executed)
{
	const __u32 pid = bpf_get_current_pid_tgid() >> 32;
	struct cf_host *host = entry_at(&cf_host, 0);
	struct cf_tag *tag = current_tag();
	struct cf_account *account = tag ? account_of(tag) : NULL;
	struct cf_ticket *ticket;

	if (!tag || !host || !account)
		return 0;
	if (tag->dormancy == CF_WAKING) {
		tag->dormancy = CF_AWAKE;
		if (__sync_fetch_and_sub(&account->jailers, 1) <= 1)
			account->wake_by = 0;
	}
	ticket = bpf_map_lookup_elem(&cf_launches, &pid);
	if (ticket && ticket->sandbox_id == tag->sandbox_id && !ticket->executed_at) {
		ticket->executed_at = bpf_ktime_get_boot_ns();
		__sync_fetch_and_add(&host->launched, 1);
	}
	return 0;
}

/* Moves the caller into a sandbox beneath its own, and returns an errno as inside.h has it. The tag
 * keeps its epoch, since nothing makes the caller load another filter.
 */
__noinline int enter_descendant(struct cf_tag *tag, __u64 handle)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
	struct cf_sandbox *from, *to = sandbox_behind(handle);

	if (!handle)
		return CF_IOCTL_DONE;
	from = tag ? sandbox_of(tag) : NULL;
	if (!tag || !from || !to || !descends_from(handle, tag->handle))
		return ESTALE;
	/* The child's tasks could reach the other threads through this one. */
	if (BPF_CORE_READ(task, signal, nr_threads) != 1)
		return EINVAL;
	/* As in cf_enter: either this sees the sandbox destroyed, or the daemon sees the task. */
	__sync_fetch_and_add(&to->tasks, 1);
	if (__sync_fetch_and_add(&to->launch_epoch, 0) == CF_NEVER) {
		__sync_fetch_and_sub(&to->tasks, 1);
		return ESTALE;
	}
	if (from->own_mounts)
		to->own_mounts = true;
	tag->sandbox_id = handle >> CF_SLOT_BITS;
	tag->slot = slot_of(handle);
	tag->handle = handle;
	__sync_fetch_and_sub(&from->tasks, 1);
	note_terminals(tag->sandbox_id, true);
	return CF_IOCTL_DONE;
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

static __always_inline __u64 epoch_in_force(const struct cf_tag *tag)
{
	const struct cf_fence *fence = entry_at(&cf_fence, 0);
	const struct cf_sandbox *sandbox = sandbox_of(tag);
	const struct cf_binding *binding;

	binding = sandbox ? entry_at(&cf_bindings, READ_ONCE(sandbox->binding)) : NULL;
	if (binding && fence && binding->from > READ_ONCE(fence->value))
		binding = entry_at(&cf_bindings, binding->previous);
	return binding ? binding->epoch : 0;
}

static const char list_heading[] = "PID\tTID\tSANDBOX\tEPOCH\tFILTER_EPOCH\tENFORCED\n";
static const char list_line[] = "%llu\t%llu\t%llu\t%llu\t%llu\t%llu\n";

/* The pinned `tasks` file. It shows no names, which a sandbox would choose. */
SEC("iter/task")
int cf_list_tasks(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	const struct cf_tag *tag;
	__u64 fields[6];

	if (!task)
		return 0;
	if (!ctx->meta->seq_num)
		bpf_seq_write(ctx->meta->seq, list_heading, sizeof(list_heading) - 1);
	tag = tag_of((__u64)task);
	if (!tag || task->exit_state)
		return 0;
	fields[0] = number_for_reader(task->group_leader);
	fields[1] = number_for_reader(task);
	fields[2] = tag->sandbox_id;
	fields[3] = epoch_in_force(tag);
	fields[4] = tag->epoch;
	fields[5] = tag->dormancy != CF_DORMANT || has_overslept(tag);
	bpf_seq_printf(ctx->meta->seq, list_line, sizeof(list_line), fields, sizeof(fields));
	return 0;
}
