/* Open files that an untagged launcher hands to a sandbox, which may use them with no capability.
 */
#pragma once

#include "state/family.h"

/* It holds beneath the sandbox too, or a sub-agent could not write to its parent's terminal. */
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
		may_be_listed(address) ? bpf_map_lookup_elem(&cf_open_files, &address) : NULL;

	return serial && was_handed_to(tag->handle, *serial);
}

static __always_inline bool was_handed_over(struct cf_tag *tag, const struct file *file)
{
	return was_handed_over_at(tag, number_of(tag, file));
}

static __always_inline bool is_exempt_at(const struct cf_tag *tag, __u64 address)
{
	return may_be_listed(address) && (was_handed_over_at(tag, address) || owns(tag, address));
}

static __always_inline bool is_exempt(struct cf_tag *tag, const struct file *file)
{
	return is_exempt_at(tag, number_of(tag, file));
}

/* The daemon sweeps up what this orphans in cf_handed_over. */
static __always_inline void end_handover(struct cf_tag *tag, const struct file *file)
{
	drop_listing(&cf_open_files, number_of(tag, file));
}

SEC("lsm/file_free_security")
int BPF_PROG(cf_file_free, struct file *file)
{
	struct cf_watch *watch;
	__u64 address = 0;

	bpf_get_func_arg(ctx, 0, &address); /* As address_of, for less. */
	watch = watch_on(address);
	if (!watch)
		return 0;
	end_life(watch);
	if (READ_ONCE(watch->listed)) {
		drop_listing(&cf_open_files, address);
		drop_listing(&cf_file_states, address);
		disown(address);
	}
	return 0;
}

static __always_inline struct file *file_at(__u64 fd)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();
	struct fdtable *table = BPF_CORE_READ(task, files, fdt);
	struct file *file = NULL;

	if (fd < BPF_CORE_READ(table, max_fds))
		bpf_probe_read_kernel(&file, sizeof(file), BPF_CORE_READ(table, fd) + fd);
	return file;
}

/* Returns 0 or an errno. A tagged task can't run it: it can't call bpf() at all. */
SEC("syscall")
int cf_hand_over(struct cf_launch *launch)
{
	const __u64 address = (__u64)file_at(launch->fd);
	struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_handover key = {.sandbox_id = launch->sandbox_id};
	__u64 *serial;
	int error;

	if (!address || !config)
		return EBADF;
	key.serial = __sync_fetch_and_add(&config->last_serial, 1) + 1;
	error = add_listing(&cf_open_files, address, &key.serial, BPF_NOEXIST);
	serial = bpf_map_lookup_elem(&cf_open_files, &address);
	if (!serial)
		return error ? -error : EBADF;
	key.serial = __sync_val_compare_and_swap(serial, 0, key.serial) ?: key.serial;
	error = bpf_map_update_elem(&cf_handed_over, &key, &address, BPF_NOEXIST);
	return error == -EEXIST ? 0 : -error;
}
