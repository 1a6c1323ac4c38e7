/* Hooks on a task's life: it inherits its tag at fork and loses it when it is freed. */
#pragma once

#include "hooks/hook.h"
#include "state/tagging.h"

static __always_inline int inherit_tag(struct cf_tag *tag, __u64 child)
{
	const struct cf_fence *fence = entry_at(&cf_fence, 0);
	const struct cf_account *family = family_account_at(tag->slot);
	struct cf_sandbox *sandbox = sandbox_of(tag);

	if (family && READ_ONCE(family->forks_held))
		return -EAGAIN;
	/* A destroyed sandbox can't fork, so it can't outrun the killing of its tasks. */
	if (fence && sandbox && READ_ONCE(sandbox->destroyed_at) > load_acquire(fence->value) &&
	    may_add_task(tag->slot) && !add_tag(child, sandbox, tag->slot, tag))
		return 0;
	set_object(tag, CF_OBJECT_FORK, 0, 0, 0);
	return refuse_object(tag, CF_LIMIT);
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

/* Ends a jailer's deferral, and tells the daemon that a launched command has started. */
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
	if (state_of(tag) == CF_ENFORCED_IN_EXEC) {
		set_state(tag, CF_ENFORCED);
		if (!container_number(tag) && __sync_fetch_and_sub(&account->jailers, 1) <= 1)
			account->enforce_by = 0;
	}
	ticket = bpf_map_lookup_elem(&cf_launches, &pid);
	if (ticket && ticket->sandbox_id == tag->sandbox_id && !ticket->executed_at) {
		ticket->executed_at = bpf_ktime_get_boot_ns();
		atomic_add_ordered(host->launched, 1);
	}
	return 0;
}

static __always_inline __u64 epoch_in_force(const struct cf_tag *tag)
{
	const struct cf_fence *fence = entry_at(&cf_fence, 0);
	const struct cf_sandbox *sandbox = sandbox_of(tag);
	const struct cf_binding *binding;

	binding = sandbox ? entry_at(&cf_bindings, load_acquire(sandbox->binding)) : NULL;
	if (binding && fence && binding->from > load_acquire(fence->value))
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
	fields[5] = state_of(tag) != CF_DEFERRED || deferral_has_expired(tag);
	bpf_seq_printf(ctx->meta->seq, list_line, sizeof(list_line), fields, sizeof(fields));
	return 0;
}
