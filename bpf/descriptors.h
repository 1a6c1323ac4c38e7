/* Hooks on open files. splice, and on 6.1 sendfile, reach a socket through these alone. */
#pragma once

#include "ioctls.h"
#include "opening.h"
#include "traffic.h"

GUARD_UNLESS(false, file_open, struct file *file)
{
	if (tag->dormancy == CF_DORMANT) {
		const int error = wake_if_awaited(tag, file);

		if (tag->dormancy == CF_DORMANT)
			return error;
	}
	return judge_open(tag, file);
}

GUARD(file_permission, struct file *file, int mask)
{
	const struct socket *sock = bpf_sock_from_file(file);

	if (sock)
		return judge_traffic(tag, sock, mask & MAY_WRITE);
	return judge_use(tag, file, WANT(mask & MAY_WRITE ? CF_FS_WRITE : CF_FS_READ));
}

/* Since 6.2. */
GUARD(file_truncate, struct file *file)
{
	return judge_file(tag, file, WANT(CF_FS_WRITE));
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
	if (flags & MAP_SHARED && file->f_mode & FMODE_WRITE)
		classes |= WANT(CF_FS_WRITE);
	return is_remembered(tag, file, classes) ? 0 : judge_file(tag, file, classes);
}
