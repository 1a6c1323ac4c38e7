/* Open files that an untagged launcher hands to a sandbox, which may use them with no capability.
 */
#pragma once

#include "state/family.h"

static __always_inline struct file *file_at(__u64 fd)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

/* A handover also holds for the sandbox's descendants, so a sub-agent can use the same terminal. */
__noinline int was_handed_to(__u64 handle, __u64 serial)
{
	for (int level = 0; level <= CF_MAX_NESTING && handle; level++) {
		const struct cf_handover key = {serial, handle >> CF_SLOT_BITS};

		if (bpf_map_lookup_elem(&cf_handed_over, &key))
			return true;
		handle = parent_of(handle);
	}
	return false;
}

static __always_inline bool was_handed_over_at(const struct cf_tag *tag, __u64 address)
{
	const __u64 *serial =
		may_have_entry(address) ? bpf_map_lookup_elem(&cf_open_files, &address) : NULL;

	return serial && was_handed_to(tag->handle, *serial);
}

static __always_inline bool was_handed_over(struct cf_tag *tag, const struct file *file)
{
	return was_handed_over_at(tag, number_of(tag, file));
}

static __always_inline bool is_exempt_at(const struct cf_tag *tag, __u64 address)
{
	return may_have_entry(address) && (was_handed_over_at(tag, address) || owns(tag, address));
}

static __always_inline bool is_exempt(struct cf_tag *tag, const struct file *file)
{
	return is_exempt_at(tag, number_of(tag, file));
}

/* Above its number, a serial has the index in cf_users of whoever handed the file over. That
 * is 0 for root.
 */
#define SERIAL_BITS 48

static __always_inline void count_user_file(__u64 serial, int change)
{
	struct cf_user *user = entry_at(&cf_users, serial >> SERIAL_BITS);

	if (user && serial >> SERIAL_BITS)
		__sync_fetch_and_add(&user->files, change);
}

/* The daemon removes the entries that this leaves behind in cf_handed_over. */
static __always_inline void forget_open_file(__u64 address)
{
	count_user_file(delete_by_address(&cf_open_files, address), -1);
}

static __always_inline void end_handover(struct cf_tag *tag, const struct file *file)
{
	forget_open_file(number_of(tag, file));
}
