/* The files for which the path alone does not decide: the kernel's own, /proc, ptys and devices. */
#pragma once

#include "state/terminals.h"

#define PROC_ROOT_INO 1

enum treatment {
	BY_PLACE,
	BY_NAME, /* Only a capability whose scope is this very file counts. */
	FREE,
	FORBIDDEN,
};

/* Without the group's right to execute, the set-gid bit means nothing. */
static __always_inline bool is_set_id(__u32 mode)
{
	return (mode & S_IFMT) == S_IFREG &&
	       (mode & S_ISUID || (mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP));
}

static __always_inline bool is_device(__u32 mode)
{
	return (mode & S_IFMT) == S_IFCHR || (mode & S_IFMT) == S_IFBLK;
}

/* A pty belongs to whoever opened its master. One whose master has closed carries nothing. */
static __always_inline enum treatment treat_pty(const struct cf_tag *tag,
						const struct dentry *dentry)
{
	const struct tty_struct *slave = BPF_CORE_READ(dentry, d_fsdata);

	if (!slave || owns(tag, master_of(slave)))
		return FREE;
	if (tag->query.constraints.changes_entry)
		return FORBIDDEN;
	return slave == BPF_CORE_READ(task_of_query(tag), signal, tty) &&
			       !tag->query.constraints.foreign_terminal
		       ? FREE
		       : BY_NAME;
}

static __always_inline const struct pid *pid_of_proc_entry(const struct dentry *dentry)
{
	const struct inode *inode = BPF_CORE_READ(dentry, d_inode);
	const struct proc_inode *entry = CONTAINER_OF(inode, struct proc_inode, vfs_inode);

	return inode ? BPF_CORE_READ(entry, pid) : NULL;
}

/* Writing /proc/PID/autogroup sets the nice value of the whole session, which has tasks outside. */
static __always_inline bool is_autogroup(const struct dentry *dentry)
{
	const __u64 autogrou = 0x756f72676f747561; /* The name's first 8 bytes. */
	__u64 word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), BPF_CORE_READ(dentry, d_name.name));
	return word == autogrou;
}

/* What is beneath /proc/PID/net names no task itself, and writing there changes the network. */
static __always_inline enum treatment treat_proc(const struct cf_tag *tag,
						 const struct dentry *dentry, bool writing)
{
	const struct pid *pid = pid_of_proc_entry(dentry);

	if (writing && (!pid || is_autogroup(dentry)))
		return FORBIDDEN;
	if (!pid && BPF_CORE_READ(dentry, d_inode, i_ino) == PROC_ROOT_INO)
		return FREE;
	for (int height = 0; height < 4 && !pid; height++) {
		dentry = BPF_CORE_READ(dentry, d_parent);
		pid = pid_of_proc_entry(dentry);
	}
	if (!pid)
		return BY_PLACE;
	return is_outside(tag, pid) || (writing && is_paused(task_of_pid(pid))) ? FORBIDDEN : FREE;
}

/* Pipes, memfds and the like are on mounts inside the kernel. So are the layers of an overlay,
 * which it opens as the task after the task's own access was judged.
 */
static __always_inline bool is_internal(const struct mount *mount)
{
	return (__u64)BPF_CORE_READ(mount, mnt_ns) == MNT_NS_INTERNAL ||
	       BPF_CORE_READ(mount, mnt.mnt_flags) & MNT_INTERNAL;
}

__noinline enum treatment treatment_of(const struct cf_tag *tag, enum cf_class cls)
{
	const struct dentry *dentry;
	const struct inode *inode;
	__u32 magic, mode;

	if (!tag)
		return FORBIDDEN;
	dentry = (const struct dentry *)tag->query.place.start.dentry;
	magic = BPF_CORE_READ(dentry, d_sb, s_magic);
	if (cf_is_closed(magic) || (cls == CF_FS_WRITE && cf_holds_settings(magic)))
		return FORBIDDEN;
	if (is_internal((const struct mount *)tag->query.place.start.mount))
		return FREE;
	if (magic == PROC_SUPER_MAGIC)
		return treat_proc(tag, dentry, cls == CF_FS_WRITE);
	inode = BPF_CORE_READ(dentry, d_inode);
	mode = BPF_CORE_READ(inode, i_mode);
	if (!is_device(mode))
		return tag->query.place.ownership == THEIRS ? BY_NAME : BY_PLACE;
	if (magic == DEVPTS_SUPER_MAGIC && BPF_CORE_READ(inode, i_rdev) != CF_PTMX_DEVICE)
		return treat_pty(tag, dentry);
	if (tag->query.constraints.changes_entry || (tag->query.constraints.foreign_terminal &&
						     BPF_CORE_READ(inode, i_rdev) == CF_TTY_DEVICE))
		return FORBIDDEN;
	return (mode & S_IFMT) == S_IFCHR && cf_is_harmless_device(BPF_CORE_READ(inode, i_rdev))
		       ? BY_PLACE
		       : BY_NAME;
}
