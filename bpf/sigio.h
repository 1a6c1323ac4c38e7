/* SIGIO is sent later, from wherever the I/O ends, so it is the aiming that is judged. */
#pragma once

#include "tasks.h"

#define F_SETFL 4
#define F_SETOWN 8
#define F_SETSIG 10
#define F_SETOWN_EX 15

static __always_inline const struct pid *sigio_owner_of(const struct file *file)
{
	const struct file___owner_inside *older = (const void *)address_of(file);
	const struct file___owner_apart *newer = (const void *)older;

	if (bpf_core_field_exists(newer->f_owner))
		return BPF_CORE_READ(newer, f_owner, pid);
	return BPF_CORE_READ(older, f_owner.pid);
}

/* A terminal aims it at its foreground group as soon as O_ASYNC is set. */
static __always_inline bool would_signal_outside(const struct cf_tag *tag, const struct file *file)
{
	return (file->f_inode->i_mode & S_IFMT) == S_IFCHR || is_outside(tag, sigio_owner_of(file));
}

/* F_SETOWN_EX takes a pointer, whose target could change after the check. */
GUARD(file_fcntl, struct file *file, unsigned int command, unsigned long argument)
{
	const int owner = argument;
	bool aims_outside = command == F_SETOWN_EX;

	if (command == F_SETOWN)
		aims_outside = owner &&
			       owner != number_for_reader(bpf_get_current_task_btf()->group_leader);
	else if (command == F_SETSIG || (command == F_SETFL && argument & ~file->f_flags & O_ASYNC))
		aims_outside = would_signal_outside(tag, file);
	return aims_outside ? refuse(tag, CF_OBJECT_SIGNAL_OWNER, 0, 0) : 0;
}
