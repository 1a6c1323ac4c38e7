/* The programs that are attached to nothing. The daemon runs them with bpf(). */
#pragma once

#include "decide/launching.h"

/* Tags a thread of the daemon, for its probe. Returns 0 or an errno. */
SEC("syscall")
int cf_enter(struct cf_launch *arguments)
{
	const struct cf_launch launch = *arguments;

	return enter_sandbox(&launch);
}

/* Hands one of the daemon's descriptors over. Returns 0 or an errno. */
SEC("syscall")
int cf_hand_over(struct cf_launch *arguments)
{
	return hand_over(arguments->sandbox_id, arguments->fd, 0);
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
