/* Hooks on open files. splice, and on 6.1 sendfile, reach a socket through these alone. */
#pragma once

#include "decide/cached_files.h"
#include "decide/fifos.h"
#include "decide/traffic.h"
#include "hooks/hook.h"

GUARD(file_permission, struct file *file, int mask)
{
	const struct socket *sock = bpf_sock_from_file(file);
	const __u32 classes = WANT(mask & MAY_WRITE ? CF_FS_WRITE : CF_FS_READ);

	if (may_reach_fifo_unjudged(tag))
		return -EINVAL;
	begin_use(tag);
	if (sock)
		return end_use(tag, judge_traffic(tag, sock, mask & MAY_WRITE));
	return end_file_use(tag, file, classes, judge_use(tag, file, classes));
}

/* Since 6.2. */
GUARD(file_truncate, struct file *file)
{
	return judge_file(tag, file, WANT(CF_FS_WRITE), false);
}

GUARD(file_receive, struct file *file)
{
	note_if_fifo(tag, file);
	return 0;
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
