/* Judges an open file, by the place where it is now. */
#pragma once

#include "handover.h"
#include "places.h"

static __always_inline bool is_character_device(const struct file *file, __u32 device)
{
	return (file->f_inode->i_mode & S_IFMT) == S_IFCHR && file->f_inode->i_rdev == device;
}

/* macvtap and ipvtap devices have no fixed number, but share the file operations of one module. */
static __always_inline bool is_tun_or_tap(const struct file *file)
{
	const struct module *driver;

	if ((file->f_inode->i_mode & S_IFMT) != S_IFCHR)
		return false;
	if (file->f_inode->i_rdev == CF_TUN_DEVICE)
		return true;
	driver = file->f_op->owner;
	return driver && driver->name[0] == 't' && driver->name[1] == 'a' &&
	       driver->name[2] == 'p' && !driver->name[3];
}

/* On 6.1 an overlay opens the real file under the path of its own, which was judged already. */
static __always_inline bool is_stand_in(const struct file *file)
{
	return address_of(file->f_inode) != (__u64)BPF_CORE_READ(file, f_path.dentry, d_inode);
}

static __always_inline void open_file_query(struct cf_tag *tag, const struct file *file,
					    enum cf_ownership ownership)
{
	open_query(tag);
	aim_at(tag, step_at(file->f_path.mnt, (__u64)BPF_CORE_READ(file, f_path.dentry)),
	       ownership);
}

static __always_inline int judge_opened(struct cf_tag *tag, const struct file *file, __u32 classes)
{
	const int error = require_all(tag, classes);

	if (error || !is_tun_or_tap(file))
		return error;
	set_object(tag, CF_OBJECT_TUN, 0, 0, 0);
	return require(tag, CF_NET_RAW);
}

/* For any use of a descriptor that is not a socket. */
static __always_inline int judge_file(struct cf_tag *tag, const struct file *file, __u32 classes)
{
	if (is_stand_in(file) || is_exempt(tag, file))
		return 0;
	open_file_query(tag, file, ownership_of(tag, file->f_inode));
	if (is_character_device(file, CF_PTMX_DEVICE)) /* Another's master: our own are exempt. */
		return refuse_place(tag, classes & WANT(CF_FS_READ) ? CF_FS_READ : CF_FS_WRITE,
				    CF_ISOLATION);
	return judge_opened(tag, file, classes);
}

/* O_TRUNC writes, whatever the mode. A mode of 3 allows neither reads nor writes, but ioctls. */
static __always_inline __u32 classes_to_open(const struct file *file)
{
	const __u32 mode = file->f_mode & (FMODE_READ | FMODE_WRITE);
	const bool truncates =
		file->f_flags & O_TRUNC && (file->f_inode->i_mode & S_IFMT) == S_IFREG;

	return (mode != FMODE_WRITE ? WANT(CF_FS_READ) : 0) |
	       (mode != FMODE_READ || truncates ? WANT(CF_FS_WRITE) : 0) |
	       (file->f_flags & __FMODE_EXEC ? WANT(CF_FS_EXEC) : 0);
}

/* Whether this is /dev/stdin, stdout or stderr being opened, for no more than the stream that was
 * handed over allows. The look-up must have ended in a link of /proc: the file's own name won't do.
 */
__noinline int reopens_standard_stream(const struct cf_tag *tag, __u32 classes)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
	const __u32 needed = (classes & WANT(CF_FS_READ) ? FMODE_READ : 0) |
			     (classes & WANT(CF_FS_WRITE) ? FMODE_WRITE : 0);

	if (!tag || classes & WANT(CF_FS_EXEC) ||
	    !(BPF_CORE_READ(task, nameidata, state) & ND_JUMPED))
		return false;
	for (int fd = 0; fd < 3; fd++) {
		const struct file *stream = file_at(fd);

		if ((__u64)BPF_CORE_READ(stream, f_path.dentry) == tag->query.place.start.dentry &&
		    !(needed & ~BPF_CORE_READ(stream, f_mode)) && is_exempt(tag, stream))
			return true;
	}
	return false;
}

static __always_inline int keep_as_own(struct cf_tag *tag, const struct file *file)
{
	return claim(tag, (__u64)file) ? 0 : refuse_place(tag, CF_FS_WRITE, CF_LIMIT);
}

static __always_inline int mark_shared_memory(struct cf_tag *tag, const struct file *file)
{
	struct cf_note *note;

	if (file->f_inode->i_sb->s_magic != TMPFS_MAGIC || !tag->query.place.located ||
	    !is_in_shm(&tag->query.place))
		return 0;
	note = note_on(file->f_inode, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!note)
		return refuse_place(tag, CF_FS_WRITE, CF_LIMIT);
	note->owner = tag->handle;
	return 0;
}

static __always_inline int judge_open(struct cf_tag *tag, const struct file *file)
{
	const bool created = file->f_mode & FMODE_CREATED || file->f_flags & __O_TMPFILE;
	const __u32 classes = classes_to_open(file);
	int error;

	if (is_stand_in(file))
		return 0;
	open_file_query(tag, file, created ? OURS : ownership_of(tag, file->f_inode));
	/* A memfd is on no path, so no capability can cover running it. */
	if (classes & WANT(CF_FS_EXEC) && file->f_path.mnt->mnt_flags & MNT_INTERNAL) {
		set_object(tag, CF_OBJECT_MEMFD, 0, 0, 0);
		tag->query.cls = CF_FS_EXEC;
		tag->query.reason = CF_NO_CAPABILITY;
		return deny(tag, EPERM);
	}
	if (is_character_device(file, CF_PTMX_DEVICE) ||
	    (!is_tun_or_tap(file) && reopens_standard_stream(tag, classes)))
		return keep_as_own(tag, file);
	error = judge_opened(tag, file, classes);
	return error || !created ? error : mark_shared_memory(tag, file);
}
