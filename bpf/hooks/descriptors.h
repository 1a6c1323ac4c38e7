/* Hooks on open files. splice, and on 6.1 sendfile, reach a socket through these alone. */
#pragma once

#include "decide/traffic.h"
#include "hooks/ioctls.h"
#include "hooks/mappings.h"
#include "hooks/open.h"

GUARD_UNLESS(false, file_open, struct file *file)
{
	if (is_dormant(tag)) {
		const int error = wake_if_awaited(tag, file);

		if (tag->dormancy == CF_DORMANT)
			return error;
	}
	return judge_open(tag, file);
}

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

/* A shared mapping of a file that is open for writing can be made writable later. A packet socket
 * can be read through a mapped ring.
 */
GUARD(mmap_file, struct file *file, unsigned long asked, unsigned long protection,
      unsigned long flags)
{
	const struct socket *sock;
	__u32 classes = WANT(CF_FS_READ);

	/* Newer verifiers demand the direct test, and older ones delete it. */
	if (!address_of(file) || !file || is_in_exec())
		return 0;
	sock = bpf_sock_from_file(file);
	if (sock)
		return judge_traffic(tag, sock, false);
	if (flags & MAP_SHARED && file->f_mode & FMODE_WRITE) {
		classes |= WANT(CF_FS_WRITE);
		if (!note_mapping(tag, file))
			return refuse_mapping(tag, file);
	}
	return is_remembered(tag, file, classes) ? 0 : judge_file(tag, file, classes, false);
}
