/* A sandbox may read its launcher's terminal only while that launcher lives. Otherwise a task that
 * it left running would get whatever is typed there next.
 */
#pragma once

#include "state/containers.h"
#include "state/handover.h"

/* The launcher's descriptors are searched this far. */
#define MOST_DESCRIPTORS 1024
#define BEING_FILLED 1

/* The tty that a file reads input from, or 0. That is 0 for a pty's master too. */
__noinline __u64 terminal_of(__u64 address)
{
	const struct file *file = (const struct file *)address;
	const struct inode *inode = BPF_CORE_READ(file, f_inode);
	const struct tty_file_private *opening = BPF_CORE_READ(file, private_data);

	if (!file || !S_ISCHR(BPF_CORE_READ(inode, i_mode)) ||
	    BPF_CORE_READ(inode, i_rdev) == CF_PTMX_DEVICE || BPF_CORE_READ(opening, file) != file)
		return 0;
	return (__u64)BPF_CORE_READ(opening, tty);
}

/* The open file of a pty's master. */
static __always_inline __u64 master_of(const struct tty_struct *slave)
{
	const struct list_head *openings = BPF_CORE_READ(slave, link, tty_files.next);
	const struct tty_file_private *master =
		CONTAINER_OF(openings, struct tty_file_private, list);

	return (__u64)BPF_CORE_READ(master, file);
}

/* Whether a runtime made this pty for the task's container. Its master is then the engine's. */
__noinline int is_console(const struct cf_tag *tag, __u64 tty)
{
	const struct tty_struct *slave = (const struct tty_struct *)tty;
	const __u64 master = master_of(slave);

	return tag && container_number(tag) && BPF_CORE_READ(slave, link) &&
	       is_on_own_instance(tag, BPF_CORE_READ(slave, driver_data)) &&
	       !bpf_map_lookup_elem(&cf_owners, &master);
}

/* The struct pid may have been freed, and be another process's by now. */
__noinline int is_running(__u64 pid, __u64 start_time)
{
	const struct task_struct *task =
		(const struct task_struct *)task_of_pid((const struct pid *)pid);

	return task && BPF_CORE_READ(task, start_time) == start_time &&
	       BPF_CORE_READ(task, signal, live.counter) > 0;
}

struct terminal_search {
	struct cf_tag *tag;
	struct cf_terminals *terminals;
	__u64 tty;
	__u64 from_inside;
};

enum entitlement {
	NOT_ENTITLED,
	ENTITLED_IF_PARENT_IS,
	ENTITLED,
};

static long find_launch(__u32 index, struct terminal_search *search)
{
	const struct cf_terminal *launch =
		&search->terminals->launches[index % CF_TERMINAL_LAUNCHES];
	const __u64 process = load_acquire(launch->process);
	__u64 *found = &search->tag->query.position;

	if (launch->tty == search->tty && is_running(process, launch->start_time))
		*found = launch->from_inside ? ENTITLED_IF_PARENT_IS : ENTITLED;
	return *found == ENTITLED ? 1 : 0;
}

__noinline enum entitlement entitlement_of(struct cf_tag *tag, __u64 handle, __u64 tty)
{
	const struct cf_account *account = entry_at(&cf_accounts, slot_of(handle));
	const __u64 id = handle >> CF_SLOT_BITS;
	struct terminal_search search = {tag, bpf_map_lookup_elem(&cf_terminals, &id), tty};

	if (!tag || !account)
		return NOT_ENTITLED;
	if (!(account->flags & CF_TRACKED) ||
	    is_owned_within(master_of((const struct tty_struct *)tty), handle))
		return ENTITLED;
	tag->query.position = NOT_ENTITLED;
	if (search.terminals)
		bpf_loop(CF_TERMINAL_LAUNCHES, find_launch, &search, 0);
	return tag->query.position;
}

/* Whether the file is a terminal that no running launcher of the sandbox has brought with it. */
__noinline int is_foreign_terminal(struct cf_tag *tag, __u64 file)
{
	const __u64 tty = terminal_of(file);
	__u64 handle;

	if (!tag || !tty || is_console(tag, tty))
		return false;
	handle = tag->handle;
	for (int level = 0; level <= CF_MAX_NESTING && handle; level++) {
		const enum entitlement entitlement = entitlement_of(tag, handle, tty);

		if (entitlement != ENTITLED_IF_PARENT_IS)
			return entitlement == NOT_ENTITLED;
		handle = parent_of(handle);
	}
	return true;
}

static long add_launch(__u32 index, struct terminal_search *search)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
	struct cf_terminal *launch = &search->terminals->launches[index % CF_TERMINAL_LAUNCHES];
	const __u64 own = (__u64)BPF_CORE_READ(task, group_leader, thread_pid);
	const __u64 pid = load_acquire(launch->process);

	if (pid == BEING_FILLED)
		return 0;
	if (is_running(pid, launch->start_time))
		return pid == own && launch->tty == search->tty ? 1 : 0;
	if (__sync_val_compare_and_swap(&launch->process, pid, BEING_FILLED) != pid)
		return 0;
	launch->start_time = BPF_CORE_READ(task, group_leader, start_time);
	launch->tty = search->tty;
	launch->pid = BPF_CORE_READ(task, tgid);
	launch->from_inside = search->from_inside;
	store_release(launch->process, own);
	return 1;
}

/* If the table is full, the sandbox can't read the terminal through this launch. */
__noinline int note_terminal(__u64 sandbox_id, __u64 tty, __u64 from_inside)
{
	struct terminal_search search = {.tty = tty, .from_inside = from_inside};

	if (!tty)
		return 0;
	bpf_map_update_elem(&cf_terminals, &sandbox_id, &blank, BPF_NOEXIST);
	search.terminals = bpf_map_lookup_elem(&cf_terminals, &sandbox_id);
	if (search.terminals)
		bpf_loop(CF_TERMINAL_LAUNCHES, add_launch, &search, 0);
	return 0;
}

struct launcher {
	__u64 sandbox_id;
	__u64 from_inside;
};

static long note_descriptor(__u32 fd, struct launcher *launcher)
{
	note_terminal(launcher->sandbox_id, terminal_of((__u64)file_at(fd)), launcher->from_inside);
	return 0;
}

/* Notes the terminals of a process that is entering a sandbox. */
static __always_inline void note_terminals(__u64 sandbox_id, bool from_inside)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
	const __u32 count = BPF_CORE_READ(task, files, fdt, max_fds);
	struct launcher launcher = {sandbox_id, from_inside};

	note_terminal(sandbox_id, (__u64)BPF_CORE_READ(task, signal, tty), from_inside);
	bpf_loop(count < MOST_DESCRIPTORS ? count : MOST_DESCRIPTORS, note_descriptor, &launcher,
		 0);
}
