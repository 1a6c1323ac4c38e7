/* The hook on open() and execve(). Most files go from judge_open to judge_plain_file, which tries
 * the cache and then calls decide_path. deny_place records a denial and gives its errno.
 */
#pragma once

#include "decide/cached_files.h"
#include "decide/fifos.h"
#include "decide/jailers.h"
#include "hooks/hook.h"

/* O_TRUNC writes, whatever the mode. A mode of 3 allows neither reads nor writes, but ioctls. */
static __always_inline __u32 classes_to_open(const struct file *file)
{
	const __u32 mode = file->f_mode & (FMODE_READ | FMODE_WRITE);
	const bool truncates = file->f_flags & O_TRUNC && S_ISREG(file->f_inode->i_mode);

	return (mode != FMODE_WRITE ? CLASS_BIT(CF_FS_READ) : 0) |
	       (mode != FMODE_READ || truncates ? CLASS_BIT(CF_FS_WRITE) : 0) |
	       (file->f_flags & __FMODE_EXEC ? CLASS_BIT(CF_FS_EXEC) : 0);
}

/* Whether the path look-up may have ended in a magic link of /proc, such as /proc/self/fd/0. */
static __always_inline bool has_jumped(void)
{
	return bpf_get_current_task_btf()->nameidata->state & ND_JUMPED;
}

/* After such a link: whether this opens /dev/stdin, stdout or stderr, for no more access than the
 * stream that was handed over has.
 */
__noinline int reopens_standard_stream(struct cf_tag *tag, __u32 classes)
{
	const __u32 needed = (classes & CLASS_BIT(CF_FS_READ) ? FMODE_READ : 0) |
			     (classes & CLASS_BIT(CF_FS_WRITE) ? FMODE_WRITE : 0);

	if (!tag || classes & CLASS_BIT(CF_FS_EXEC))
		return false;
	for (int fd = 0; fd < 3; fd++) {
		const struct file *stream = file_at(fd);

		if ((__u64)BPF_CORE_READ(stream, f_path.dentry) == tag->query.place.start.dentry &&
		    !(needed & ~BPF_CORE_READ(stream, f_mode)) && is_exempt(tag, stream))
			return true;
	}
	return false;
}

/* A new pty master, or a reopened standard stream, needs no capability from now on. */
static __always_inline int keep_as_own(struct cf_tag *tag, const struct file *file)
{
	return claim_object(tag, number_of(tag, file)) ? 0
						       : refuse_place(tag, CF_FS_WRITE, CF_LIMIT);
}

/* A file that a sandbox creates in /dev/shm belongs to it. */
static __always_inline int mark_shared_memory(struct cf_tag *tag, const struct file *file)
{
	struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_inode_state *state;

	if (file->f_inode->i_sb->s_magic != TMPFS_MAGIC || !tag->query.place.located ||
	    !is_in_shm(&tag->query.place))
		return 0;
	state = inode_state_of(file->f_inode, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!state || !config)
		return refuse_place(tag, CF_FS_WRITE, CF_LIMIT);
	state->owner = tag->handle;
	/* Another sandbox may have cached it a moment ago, when it had no owner. */
	atomic_add_ordered(config->generation, 1);
	return 0;
}

/* A memfd has no path, so no capability can cover it. */
static __always_inline int refuse_to_run_memfd(struct cf_tag *tag)
{
	open_query(tag);
	set_object(tag, CF_OBJECT_MEMFD, 0, 0, 0);
	tag->query.cls = CF_FS_EXEC;
	tag->query.reason = CF_NO_CAPABILITY;
	return deny(tag, cf_errno_for(CF_NO_CAPABILITY));
}

/* bubblewrap opens each folder above a mount point, which it has no need to list. So a task that
 * can mount may open any. To list one still takes fs:read.
 */
__noinline int may_arrange_mounts(const struct cf_tag *tag)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();

	return tag && has_made_user_namespace(tag, (__u64)BPF_CORE_READ(task, cred, user_ns)) &&
	       own_privileges() >> CAP_SYS_ADMIN & 1;
}

/* Returns 0 or a negative errno. */
static __always_inline int judge_open(struct cf_tag *tag, const struct file *file)
{
	const bool created = file->f_mode & FMODE_CREATED || file->f_flags & __O_TMPFILE;
	const __u32 classes = classes_to_open(file);
	const bool jumped = has_jumped();
	/* Neither root's writes nor those through a mapping clear the set-uid and set-gid bits. */
	const bool rewrites_set_id =
		classes & CLASS_BIT(CF_FS_WRITE) && cf_is_set_id(file->f_inode->i_mode);
	int error;

	if (is_overlay_real_file(tag, file) || opens_backing_file(tag, file))
		return 0;
	if (classes & CLASS_BIT(CF_FS_EXEC) && file->f_path.mnt->mnt_flags & MNT_INTERNAL)
		return refuse_to_run_memfd(tag);
	if (file->f_flags & O_DIRECTORY && S_ISDIR(file->f_inode->i_mode) &&
	    file->f_inode->i_sb->s_magic != PROC_SUPER_MAGIC && may_arrange_mounts(tag))
		return 0;
	note_if_fifo(tag, file);
	error = created || jumped || rewrites_set_id ? NOT_PLAIN
						     : judge_plain_file(tag, file, classes);
	if (error != NOT_PLAIN)
		return error;
	open_file_query(tag, file, created ? OURS : ownership_of(tag, file->f_inode));
	if (rewrites_set_id && !is_in_writable_layer(tag) &&
	    decide_path(tag, CF_FS_WRITE) == CF_ALLOWED)
		return refuse_place(tag, CF_FS_WRITE, CF_ISOLATION);
	if (is_character_device(file, CF_PTMX_DEVICE) ||
	    (jumped && !is_tun_or_tap(file) && reopens_standard_stream(tag, classes)))
		return keep_as_own(tag, file);
	error = judge_opened(tag, file, classes);
	return error || !created ? error : mark_shared_memory(tag, file);
}

LSM_HOOK_EVEN_DEFERRED(file_open, struct file *file)
{
	if (is_deferred(tag)) {
		const int error = enforce_if_awaited(tag, file);

		if (state_of(tag) == CF_DEFERRED)
			return error;
	}
	return judge_open(tag, file);
}
