/* Hooks on directory entries and inodes: create, remove, move, and change mode or owner. */
#pragma once

#include "handover.h"
#include "moves.h"

static __always_inline enum cf_ownership
ownership_at(const struct cf_tag *tag, struct dentry *dentry, enum cf_ownership if_absent)
{
	return BPF_CORE_READ(dentry, d_inode) ? ownership_of(tag, dentry->d_inode) : if_absent;
}

static __always_inline void open_entry_query(struct cf_tag *tag, const struct vfsmount *mount,
					     struct dentry *dentry)
{
	open_query(tag);
	aim_at(tag, step_at(mount, address_of(dentry)), ownership_at(tag, dentry, UNOWNED));
	tag->query.demands.changes_entry = true;
}

/* The entry is judged, not its directory, so a grant can name a file that does not exist yet. */
static __always_inline int judge_entry(struct cf_tag *tag, const struct vfsmount *mount,
				       struct dentry *dentry)
{
	open_entry_query(tag, mount, dentry);
	return require_place(tag, CF_FS_WRITE);
}

#define GUARD_ENTRY(hook)                                                                          \
	GUARD(hook, const struct path *directory, struct dentry *dentry)                           \
	{                                                                                          \
		return judge_entry(tag, directory->mnt, dentry);                                   \
	}

#define GUARD_INODE(hook)                                                                          \
	GUARD(hook, const struct path *path)                                                       \
	{                                                                                          \
		return judge_entry(tag, path->mnt, path->dentry);                                  \
	}

GUARD_ENTRY(path_mkdir)
GUARD_ENTRY(path_rmdir)
GUARD_INODE(path_chmod)
GUARD_INODE(path_chown)

/* NFS and FUSE keep a file that is open under a new name, which no rule would hide. */
GUARD(path_unlink, const struct path *directory, struct dentry *dentry)
{
	const __u32 magic = dentry->d_sb->s_magic;
	const int error = judge_entry(tag, directory->mnt, dentry);

	if (error || (magic != NFS_SUPER_MAGIC && magic != FUSE_SUPER_MAGIC))
		return error;
	return examine(tag, CF_FS_READ) != CF_ALLOWED && tag->query.hidden ? deny_place(tag)
									   : allow_if_sure(tag);
}

/* O_CREAT asks here before it knows whether the file exists, and goes on after a denial if it does.
 * Nothing can be created in /proc, so `>/dev/stderr` is spared that record.
 */
GUARD(path_mknod, const struct path *directory, struct dentry *dentry, __u16 mode)
{
	if (dentry->d_sb->s_magic == PROC_SUPER_MAGIC)
		return 0;
	open_entry_query(tag, directory->mnt, dentry);
	if (is_device(mode))
		return refuse_place(tag, CF_FS_WRITE, CF_ISOLATION);
	if (!(mode & S_IFMT) || (mode & S_IFMT) == S_IFREG)
		tag->query.place.ownership = OURS;
	return require_place(tag, CF_FS_WRITE);
}

/* On 6.1 this is also ftruncate's hook, and then the path is the one inside the open file. */
GUARD(path_truncate, const struct path *path)
{
	const struct file *file = CONTAINER_OF(address_of(path), struct file, f_path);

	return is_exempt(tag, file) ? 0 : judge_entry(tag, path->mnt, path->dentry);
}

/* Events carry the names in a directory. */
GUARD(path_notify, const struct path *path)
{
	open_entry_query(tag, path->mnt, path->dentry);
	tag->query.demands.changes_entry = false;
	return require_place(tag, CF_FS_READ);
}

/* The kernel has checked that both ends are on one mount. A free name goes with the file. */
static __always_inline void open_move_query(struct cf_tag *tag, const struct vfsmount *mount,
					    struct dentry *from, struct dentry *to)
{
	open_query(tag);
	tag->ends[0] = step_at(mount, address_of(from));
	tag->ends[1] = step_at(mount, address_of(to));
	tag->end_ownership[0] = ownership_at(tag, from, UNOWNED);
	tag->end_ownership[1] = ownership_at(tag, to, tag->end_ownership[0]);
}

GUARD(path_link, struct dentry *from, const struct path *directory, struct dentry *to)
{
	open_move_query(tag, directory->mnt, from, to);
	return judge_move(tag, 0);
}

GUARD(path_rename, const struct path *from_directory, struct dentry *from,
      const struct path *to_directory, struct dentry *to, unsigned int flags)
{
	int error;

	open_move_query(tag, from_directory->mnt, from, to);
	if (flags & RENAME_WHITEOUT) { /* It leaves a device node behind. */
		aim_at_end(tag, 0, ITSELF);
		return refuse_place(tag, CF_FS_WRITE, CF_ISOLATION);
	}
	error = judge_move(tag, 0);
	return error || !(flags & RENAME_EXCHANGE) ? error : judge_move(tag, 1);
}

/* A symlink at or above a hidden place would lead its users to a file that is not hidden. So it
 * may go only where a move could put it.
 */
GUARD(path_symlink, const struct path *directory, struct dentry *dentry)
{
	open_query(tag);
	tag->ends[0] = step_at(directory->mnt, address_of(dentry));
	tag->end_ownership[0] = UNOWNED;
	return is_movable(tag, 0) ? allow_if_sure(tag) : deny_place(tag);
}

/* These hooks get no mount, so they have no path to judge, and an ACL can change a file's mode.
 * To a sandbox, no file system supports writing them: cp -a and tar take that in their stride. As
 * with the filter's ENOSYS, that is not a denial. An overlay writes them with borrowed credentials.
 */
#define GUARD_ATTRIBUTES(hook)                                                                     \
	GUARD(hook)                                                                                \
	{                                                                                          \
		const struct task_struct *task =                                                   \
			(const struct task_struct *)bpf_get_current_task();                        \
                                                                                                   \
		return BPF_CORE_READ(task, cred) == BPF_CORE_READ(task, real_cred) ? -EOPNOTSUPP   \
										   : 0;            \
	}

GUARD_ATTRIBUTES(inode_setxattr)
GUARD_ATTRIBUTES(inode_removexattr)
GUARD_ATTRIBUTES(inode_set_acl)	   /* Since 6.2. */
GUARD_ATTRIBUTES(inode_remove_acl) /* Since 6.2. */
