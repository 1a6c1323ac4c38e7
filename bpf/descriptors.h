/* Hooks on open files. splice, and on 6.1 sendfile, reach a socket through these alone. */
#pragma once

#include "traffic.h"

#define TUN_DEVICE MKDEV(10, 200)

/* macvtap and ipvtap devices have no fixed number, but share the file operations of one module. */
static __always_inline bool is_tun_or_tap(const struct file *file)
{
	const struct inode *inode = file->f_inode;
	const struct module *driver;

	if ((inode->i_mode & S_IFMT) != S_IFCHR)
		return false;
	if (inode->i_rdev == TUN_DEVICE)
		return true;
	driver = file->f_op->owner;
	return driver && driver->name[0] == 't' && driver->name[1] == 'a' &&
	       driver->name[2] == 'p' && !driver->name[3];
}

static __always_inline int judge_device(struct cf_tag *tag, const struct file *file)
{
	if (!is_tun_or_tap(file) || was_handed_over(tag, file))
		return 0;
	open_query(tag);
	set_object(tag, CF_OBJECT_TUN, 0, 0, 0);
	return require(tag, CF_NET_RAW);
}

GUARD(file_open, struct file *file)
{
	return judge_device(tag, file);
}

GUARD(file_ioctl, struct file *file)
{
	return judge_device(tag, file);
}

GUARD(file_permission, struct file *file, int mask)
{
	const struct socket *sock = bpf_sock_from_file(file);

	return sock ? judge_traffic(tag, sock, mask & MAY_WRITE) : judge_device(tag, file);
}

/* A packet socket can be read through a mapped ring. */
GUARD(mmap_file, struct file *file)
{
	const struct socket *sock = file ? bpf_sock_from_file(file) : NULL;

	return sock ? judge_traffic(tag, sock, false) : 0;
}
