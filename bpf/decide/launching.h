/* Takes an untagged task into a sandbox, with the open files that it hands over. */
#pragma once

#include "decide/jailers.h"
#include "state/namespaces.h"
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
	tag->enforcement_state = launch->container << CF_STATE_BITS |
				 (launch->awaits || launch->container ? CF_DEFERRED : CF_ENFORCED);
	if (launch->awaits)
		describe_program(&tag->awaited, file_at(launch->fd));
	store_release(tag->handle, cf_handle(launch->sandbox_id, launch->slot));
	return 0;
}

/* Everything that the caller needs in order to have entered. Returns 0 or an errno. */
__noinline int take_tag(const struct cf_launch *launch)
{
	struct cf_sandbox *sandbox = launch ? entry_at(&cf_sandboxes, launch->slot) : NULL;
	const struct cf_config *config = entry_at(&cf_config, 0);
	int error;

	if (!launch || !sandbox || !config || load_acquire(sandbox->id) != launch->sandbox_id)
		return ESTALE;
	if (launch->awaits && !file_at(launch->fd))
		return EBADF;
	if (launch->awaits || (!launch->container && has_own_mounts()))
		sandbox->own_mounts = true;
	error = tag_self(launch, sandbox);
	if (error)
		return -error;
	/* The daemon raises launch_epoch or `unloading`, and then lists the tags. This adds a tag
	 * and then reads them. With a full barrier on each side, one of them sees the other.
	 */
	if (__sync_fetch_and_add(&sandbox->launch_epoch, 0) > launch->epoch ||
	    load_acquire(sandbox->id) != launch->sandbox_id || READ_ONCE(config->unloading))
		error = ESTALE;
	else if (!note_launch_namespaces(launch->slot))
		error = EXDEV;
	if (error)
		drop_tag(bpf_get_current_task());
	return error;
}

#define LONGEST_DEFERRAL (60 * 1000000000ULL)

/* Tags the caller, and returns 0 or an errno. */
static __always_inline int enter_sandbox(const struct cf_launch *launch)
{
	const struct cf_sandbox *sandbox = entry_at(&cf_sandboxes, launch->slot);
	struct cf_account *account = entry_at(&cf_accounts, launch->slot);
	int error;

	if (!sandbox || !account)
		return ESTALE;
	error = take_tag(launch);
	if (error)
		return error;
	if (launch->awaits) {
		if (has_passed(account->enforce_by) || READ_ONCE(sandbox->tasks) == 1)
			account->jailers = 0;
		atomic_add_ordered(account->jailers, 1);
		account->enforce_by = bpf_ktime_get_boot_ns() + LONGEST_DEFERRAL;
	}
	if (launch->slot != CF_PROBE_SLOT)
		note_terminals(launch->sandbox_id, false);
	return 0;
}

/* Hands one of the caller's descriptors over to a sandbox. `user` is an index in cf_users.
 * Returns 0 or an errno.
 */
__noinline int hand_over(__u64 sandbox_id, __u32 fd, __u64 user)
{
	const __u64 address = (__u64)file_at(fd);
	struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_handover key = {.sandbox_id = sandbox_id};
	__u64 *serial, earlier;
	int error;

	if (!address || !config)
		return EBADF;
	key.serial = user << SERIAL_BITS | (__sync_fetch_and_add(&config->last_serial, 1) + 1);
	error = insert_by_address(&cf_open_files, address, &key.serial, BPF_NOEXIST);
	serial = bpf_map_lookup_elem(&cf_open_files, &address);
	if (!serial)
		return error ? -error : EBADF;
	earlier = __sync_val_compare_and_swap(serial, 0, key.serial);
	if (!earlier || earlier == key.serial)
		count_user_file(key.serial, 1);
	key.serial = earlier ?: key.serial;
	error = bpf_map_update_elem(&cf_handed_over, &key, &address, BPF_NOEXIST);
	return error == -EEXIST ? 0 : -error;
}

/* The tables of handed-over files serve the whole host, so a user gets only a part of them. */
static __always_inline int hand_over_as_user(const struct cf_pass *pass, __u32 fd)
{
	const struct cf_sandbox *sandbox = entry_at(&cf_sandboxes, pass->launch.slot);
	struct cf_account *family = family_account_at(pass->launch.slot);
	const __u32 index = CF_USER_INDEX(pass->uid);
	const struct cf_user *user = entry_at(&cf_users, index);

	if (!sandbox || !family || !user || load_acquire(sandbox->id) != pass->launch.sandbox_id)
		return ESTALE;
	if (READ_ONCE(user->files) >= CF_USER_HANDOVERS ||
	    READ_ONCE(family->family_handovers) >= CF_FAMILY_HANDOVERS)
		return E2BIG;
	__sync_fetch_and_add(&family->family_handovers, 1);
	return hand_over(pass->launch.sandbox_id, fd, index);
}

/* The hooks deny a tagged task calls, and the daemon stops and kills it, all at its owner's word.
 * So a user's task must have no uid but the user's, now or after any exec.
 */
static __always_inline bool may_use_pass(const struct cf_pass *pass)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const struct cred *cred = task->cred;

	if (cred->euid.val != pass->uid)
		return false;
	return !pass->uid ||
	       (cred->uid.val == pass->uid && cred->suid.val == pass->uid &&
		task->atomic_flags >> PFA_NO_NEW_PRIVS & 1 && task->signal->nr_threads == 1);
}

/* Serves CF_IOCTL_HAND_OVER and CF_IOCTL_LAUNCH, and returns 0 or an errno as inside.h has it. */
static __always_inline int use_pass(__u32 request, __u64 argument)
{
	const __u32 number = argument, fd = argument >> CF_PASS_BITS;
	const struct cf_pass *found = bpf_map_lookup_elem(&cf_passes, &number);
	struct cf_pass pass;
	int error;

	/* It may be a pass of other hooks: those of the next daemon, or in tests of another host.
	 */
	if (!found)
		return number ? 0 : ESTALE;
	/* A newer pass may take the entry's place at any time. */
	pass = *found;
	read_barrier();
	if (bpf_map_lookup_elem(&cf_passes, &number) != found)
		return ESTALE;
	if (!may_use_pass(&pass))
		return EPERM;
	pass.launch.fd = fd;
	if (request != CF_IOCTL_LAUNCH)
		error = pass.uid ? hand_over_as_user(&pass, fd)
				 : hand_over(pass.launch.sandbox_id, fd, 0);
	else if (pass.uid && !may_add_task(pass.launch.slot))
		error = E2BIG;
	else
		error = enter_sandbox(&pass.launch);
	/* A user's next launch must be permitted, and recorded, anew. */
	if (request == CF_IOCTL_LAUNCH && pass.uid && !error)
		bpf_map_delete_elem(&cf_passes, &number);
	return error ?: CF_IOCTL_DONE;
}
