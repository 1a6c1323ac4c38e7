/* The programs that are attached to nothing. The daemon and launchers run them with bpf(). */
#pragma once

#include "decide/jailers.h"
#include "state/tagging.h"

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
	tag->enforcement_state = launch->awaits ? CF_DEFERRED : CF_ENFORCED;
	if (launch->awaits)
		describe_program(&tag->awaited, file_at(launch->fd));
	store_release(tag->handle, cf_handle(launch->sandbox_id, launch->slot));
	return 0;
}

#define LONGEST_DEFERRAL (60 * 1000000000ULL)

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
	    load_acquire(sandbox->id) != launch.sandbox_id || READ_ONCE(config->unloading)) {
		drop_tag(bpf_get_current_task());
		return ESTALE;
	}
	if (launch.awaits) {
		if (has_passed(account->enforce_by) || READ_ONCE(sandbox->tasks) == 1)
			account->jailers = 0;
		atomic_add_ordered(account->jailers, 1);
		account->enforce_by = bpf_ktime_get_boot_ns() + LONGEST_DEFERRAL;
	}
	if (launch.slot != CF_PROBE_SLOT)
		note_terminals(launch.sandbox_id, false);
	return 0;
}

/* Hands one of the caller's descriptors over to a sandbox. Returns 0 or an errno. A tagged task
 * can't run this, since it can't call bpf() at all.
 */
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
	error = insert_by_address(&cf_open_files, address, &key.serial, BPF_NOEXIST);
	serial = bpf_map_lookup_elem(&cf_open_files, &address);
	if (!serial)
		return error ? -error : EBADF;
	key.serial = __sync_val_compare_and_swap(serial, 0, key.serial) ?: key.serial;
	error = bpf_map_update_elem(&cf_handed_over, &key, &address, BPF_NOEXIST);
	return error == -EEXIST ? 0 : -error;
}

/* Tells the daemon the inode id and mount of one of its files. Returns 0 or an errno. */
SEC("syscall")
int cf_identify(struct cf_identify *request)
{
	struct file *file = file_at(request->fd);

	if (!file)
		return EBADF;
	request->inode = identify(BPF_CORE_READ(file, f_inode));
	request->mount = (__u64)BPF_CORE_READ(file, f_path.mnt);
	return 0;
}

/* Finds rename_lock or mount_lock for the daemon, and reads its count. Returns 0 or an errno. */
SEC("syscall")
int cf_read_sequence(struct cf_sequence *request)
{
	struct cf_sequence sequence = *request;
	__u32 count;

	if (bpf_kallsyms_lookup_name(sequence.name, sizeof(sequence.name), 0, &sequence.address))
		return ENOENT;
	read_kernel(&count, sizeof(count), (const void *)sequence.address);
	request->address = sequence.address;
	request->count = count;
	return 0;
}
