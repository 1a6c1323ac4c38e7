/* Judges an open file by the path that it has at this moment. */
#pragma once

#include "decide/paths.h"
#include "decide/taps.h"
#include "state/handover.h"

static __always_inline bool is_character_device(const struct file *file, __u32 device)
{
	return S_ISCHR(file->f_inode->i_mode) && file->f_inode->i_rdev == device;
}

/* macvtap and ipvtap devices have no fixed number, but share the file operations of one module. */
static __always_inline bool is_tun_or_tap(const struct file *file)
{
	const struct module *driver;

	if (!S_ISCHR(file->f_inode->i_mode))
		return false;
	if (file->f_inode->i_rdev == CF_TUN_DEVICE)
		return true;
	driver = file->f_op->owner;
	return driver && driver->name[0] == 't' && driver->name[1] == 'a' &&
	       driver->name[2] == 'p' && !driver->name[3];
}

/* On 6.1 overlayfs opens the real file under the overlay's path, which was judged already. */
static __always_inline bool is_overlay_real_file(struct cf_tag *tag, const struct file *file)
{
	return number_of(tag, file->f_inode) != number_of(tag, file->f_path.dentry->d_inode);
}

/* FUSE passthrough opens a backing file in its caller's task, once the caller's own open has been
 * judged. It does so with its server's credentials, which no file of the caller's own has. The bits
 * rule out core dumps and binfmt_misc, which have other credentials too.
 */
static __always_inline bool opens_backing_file(struct cf_tag *tag, const struct file *file)
{
	return file->f_mode & FMODE_BACKING_EITHER &&
	       number_of(tag, file->f_cred) !=
		       number_of(tag, bpf_get_current_task_btf()->real_cred);
}

/* To read or write a backing file, or an EROFS image, the kernel borrows that file's credentials.
 */
static __always_inline bool uses_backing_file(struct cf_tag *tag, const struct file *file)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const __u64 acting = number_of(tag, task->cred);

	return acting != number_of(tag, task->real_cred) && acting == number_of(tag, file->f_cred);
}

/* A denial after exec's point of no return would become SIGSEGV. The program and its interpreter
 * are judged when they are opened, and not again within that exec.
 */
static __always_inline bool is_in_exec(void)
{
	return BPF_CORE_READ_BITFIELD(bpf_get_current_task_btf(), in_execve);
}

static __always_inline void open_file_query(struct cf_tag *tag, const struct file *file,
					    enum cf_ownership ownership)
{
	open_query(tag);
	set_path(tag, step_at(file->f_path.mnt, (__u64)BPF_CORE_READ(file, f_path.dentry)),
		 ownership);
}

static __always_inline int judge_opened(struct cf_tag *tag, const struct file *file, __u32 classes)
{
	const int error = require_all(tag, classes);

	if (error || !is_tun_or_tap(file) ||
	    (is_character_device(file, CF_TUN_DEVICE) && may_await_tap(tag, number_of(tag, file))))
		return error;
	return require_raw_tap(tag);
}

/* Returns NOT_BOUND unless the file is attached to a tap that some sandbox is bound to. */
static __always_inline int judge_if_bound_tap(struct cf_tag *tag, const struct file *file)
{
	return is_character_device(file, CF_TUN_DEVICE)
		       ? judge_bound_tap(tag, device_of_tun(number_of(tag, file)))
		       : NOT_BOUND;
}

/* Judges any use of a descriptor but a socket. `reads` is whether the use could consume input. */
static __always_inline int judge_file(struct cf_tag *tag, const struct file *file, __u32 classes,
				      bool reads)
{
	const bool foreign = reads && cf_is_device(file->f_inode->i_mode) &&
			     is_foreign_terminal(tag, number_of(tag, file));
	const int of_tap = judge_if_bound_tap(tag, file);

	if (of_tap != NOT_BOUND)
		return of_tap;
	if (is_overlay_real_file(tag, file) || (!foreign && is_exempt(tag, file)))
		return 0;
	open_file_query(tag, file, ownership_of(tag, file->f_inode));
	tag->query.constraints.foreign_terminal = foreign;
	if (is_character_device(file, CF_PTMX_DEVICE)) /* Our own pty masters were exempt above. */
		return refuse_place(tag, classes & CLASS_BIT(CF_FS_READ) ? CF_FS_READ : CF_FS_WRITE,
				    CF_ISOLATION);
	return judge_opened(tag, file, classes);
}
