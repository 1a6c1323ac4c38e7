/* Hooks on open files. splice, and on 6.1 sendfile, reach a socket through these alone. */
#pragma once

#include "decide/cached_files.h"
#include "decide/fifos.h"
#include "decide/traffic.h"
#include "hooks/hook.h"

LSM_HOOK(file_permission, struct file *file, int mask)
{
	const struct socket *sock = bpf_sock_from_file(file);
	const __u32 classes = CLASS_BIT(mask & MAY_WRITE ? CF_FS_WRITE : CF_FS_READ);

	if (may_reach_fifo_unjudged(tag))
		return -EINVAL;
	begin_use(tag);
	if (sock)
		return end_use(tag, judge_traffic(tag, sock, mask & MAY_WRITE));
	return end_file_use(tag, file, classes, judge_use(tag, file, classes));
}

/* Since 6.2. */
LSM_HOOK(file_truncate, struct file *file)
{
	return judge_file(tag, file, CLASS_BIT(CF_FS_WRITE), false);
}

LSM_HOOK(file_receive, struct file *file)
{
	note_if_fifo(tag, file);
	/* vhost-net would use it with no further hook. */
	return judge_if_bound_tap(tag, file) < 0 ? -EPERM : 0;
}

SEC("lsm/file_free_security")
int BPF_PROG(cf_file_free, struct file *file)
{
	struct cf_file_hint *hint;
	__u64 address = 0;

	bpf_get_func_arg(ctx, 0, &address); /* Cheaper than address_of. */
	hint = hint_for(address);
	if (!hint)
		return 0;
	end_file_generation(hint);
	if (load_acquire(hint->listed)) {
		forget_open_file(address);
		delete_by_address(&cf_file_states, address);
		release_object(address);
	}
	return 0;
}
