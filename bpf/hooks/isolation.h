/* Hooks on what no capability can grant: bpf(), and other sandboxes' tasks and IPC. */
#pragma once

#include "hooks/hook.h"
#include "state/family.h"

#ifndef F_SETDELEG
#define F_SETDELEG 1040
#endif

LSM_HOOK(bpf)
{
	return refuse(tag, CF_OBJECT_BPF, 0, 0);
}

static __always_inline int require_inside(struct cf_tag *tag, const struct task_struct *task,
					  enum cf_task_access access)
{
	return is_inside(tag, (__u64)task) ? 0 : refuse(tag, CF_OBJECT_TASK, access, task->tgid);
}

/* With a `sender` the signal comes from a driver, which may have interrupted any task. */
LSM_HOOK(task_kill, struct task_struct *task, void *info, int signal, struct cred *sender)
{
	return address_of(sender) ? 0 : require_inside(tag, task, CF_TASK_SIGNAL);
}

LSM_HOOK(ptrace_access_check, struct task_struct *task, unsigned int mode)
{
	if (mode & PTRACE_MODE_ATTACH && is_paused(address_of(task)))
		return refuse(tag, CF_OBJECT_TASK, CF_TASK_TRACE, task->tgid);
	return require_inside(tag, task, CF_TASK_TRACE);
}

/* Here the caller is the one to be traced, so it must be inside the tracer's sandbox. */
LSM_HOOK(ptrace_traceme, struct task_struct *parent)
{
	const struct cf_tag *tracer = tag_of((__u64)parent);

	if (tracer && is_within(tag->handle, load_acquire(tracer->handle)))
		return 0;
	return refuse(tag, CF_OBJECT_TASK, CF_TASK_TRACE, parent->tgid);
}

#define ADJUSTMENT_HOOK(hook)                                                                      \
	LSM_HOOK(hook, struct task_struct *task)                                                   \
	{                                                                                          \
		return require_inside(tag, task, CF_TASK_ADJUST);                                  \
	}

ADJUSTMENT_HOOK(task_setrlimit)
ADJUSTMENT_HOOK(task_setnice)
ADJUSTMENT_HOOK(task_setioprio)
ADJUSTMENT_HOOK(task_setscheduler)
ADJUSTMENT_HOOK(task_movememory)

/* SIGIO is sent later, from wherever the I/O ends, so this judges the choice of who gets it.
 * F_SETOWN_EX takes a pointer, whose target could change after the check. A terminal chooses its
 * foreground group as soon as O_ASYNC is set.
 *
 * F_SETDELEG on a directory that is only open for reading would hold up every change to it.
 */
LSM_HOOK(file_fcntl, struct file *file, unsigned int command, unsigned long argument)
{
	const int owner = argument;
	bool aims_outside = command == F_SETOWN_EX;

	if (command == F_SETDELEG)
		return refuse(tag, CF_OBJECT_DELEGATION, 0, 0);
	if (command == F_SETOWN)
		aims_outside = owner &&
			       owner != number_for_reader(bpf_get_current_task_btf()->group_leader);
	else if (command == F_SETFL && argument & ~file->f_flags & FASYNC)
		aims_outside =
			S_ISCHR(file->f_inode->i_mode) || signals_outside(tag, address_of(file));
	else if (command == F_SETSIG || command == F_SETLEASE || command == F_NOTIFY)
		aims_outside = signals_outside(tag, address_of(file));
	return aims_outside ? refuse(tag, CF_OBJECT_SIGNAL_OWNER, 0, 0) : 0;
}

/* Whether a System V object has outlived its sandbox. The daemon asks from the probe's sandbox. */
__noinline int is_orphan(__u64 object)
{
	const __u64 *owner = bpf_map_lookup_elem(&cf_owners, &object);
	const struct cf_sandbox *sandbox = owner ? sandbox_by_handle(*owner) : NULL;

	return owner && *owner && (!sandbox || READ_ONCE(sandbox->destroyed_at) < CF_STAGED);
}

/* `object` is null for IPC_INFO and similar commands. */
static __always_inline int require_own_ipc(struct cf_tag *tag, const struct kern_ipc_perm *object)
{
	const __u64 address = address_of(object);

	if (tag->slot == CF_PROBE_SLOT && is_orphan(address))
		return -EOWNERDEAD;
	return !address || owns(tag, address) ? 0 : refuse(tag, CF_OBJECT_IPC, object->id, 0);
}

LSM_HOOK(ipc_permission, struct kern_ipc_perm *object)
{
	/* The kernel would replace the errno, so the probe goes on to the shmctl-like hook. */
	return tag->slot == CF_PROBE_SLOT && is_orphan(address_of(object))
		       ? 0
		       : require_own_ipc(tag, object);
}

#define IPC_HOOKS(kind, control)                                                                   \
	LSM_HOOK(kind##_alloc_security, struct kern_ipc_perm *object)                              \
	{                                                                                          \
		set_object(tag, CF_OBJECT_IPC, 0, 0, 0);                                           \
		return claim_object(tag, address_of(object)) ? 0 : refuse_object(tag, CF_LIMIT);   \
	}                                                                                          \
	LSM_HOOK(kind##_##control, struct kern_ipc_perm *object)                                   \
	{                                                                                          \
		return require_own_ipc(tag, object);                                               \
	}                                                                                          \
	SEC("lsm/" #kind "_free_security")                                                         \
	int BPF_PROG(cf_##kind##_free, struct kern_ipc_perm *object)                               \
	{                                                                                          \
		release_object(address_of(object));                                                \
		return 0;                                                                          \
	}

IPC_HOOKS(shm, shmctl)
IPC_HOOKS(sem, semctl)
IPC_HOOKS(msg_queue, msgctl)
