/* Hooks on directory entries and inodes: create, remove, move, and change mode or owner. */
#pragma once

#include "decide/moves.h"
#include "hooks/hook.h"
#include "hooks/pins.h"

static __always_inline enum cf_ownership
ownership_at(const struct cf_tag *tag, struct dentry *dentry, enum cf_ownership if_absent)
{
	return BPF_CORE_READ(dentry, d_inode) ? ownership_of(tag, dentry->d_inode) : if_absent;
}

static __always_inline void open_entry_query(struct cf_tag *tag, const struct vfsmount *mount,
					     struct dentry *dentry)
{
	open_query(tag);
	set_path(tag, step_at(mount, address_of(dentry)), ownership_at(tag, dentry, UNOWNED));
	tag->query.constraints.changes_entry = true;
}

/* The entry is judged, not its directory, so a grant can name a file that does not exist yet. */
static __always_inline int judge_entry(struct cf_tag *tag, const struct vfsmount *mount,
				       struct dentry *dentry)
{
	open_entry_query(tag, mount, dentry);
	return require_path(tag, CF_FS_WRITE);
}

#define ENTRY_HOOK(hook)                                                                           \
	LSM_HOOK(hook, const struct path *directory, struct dentry *dentry)                        \
	{                                                                                          \
		return judge_entry(tag, directory->mnt, dentry);                                   \
	}

ENTRY_HOOK(path_mkdir)
ENTRY_HOOK(path_rmdir)

LSM_HOOK(path_chown, const struct path *path)
{
	return judge_entry(tag, path->mnt, path->dentry);
}

/* A set-uid or set-gid file would run with its owner's rights outside the sandbox. */
LSM_HOOK(path_chmod, const struct path *path, __u16 mode)
{
	open_entry_query(tag, path->mnt, path->dentry);
	if (mode & (S_ISUID | S_ISGID) && !S_ISDIR(BPF_CORE_READ(path, dentry, d_inode, i_mode)) &&
	    !is_in_writable_layer(tag))
		return refuse_place(tag, CF_FS_WRITE, CF_ISOLATION);
	return require_path(tag, CF_FS_WRITE);
}

/* When an open file is unlinked, NFS and FUSE keep it under a new name, which no rule would hide.
 */
LSM_HOOK_ELSE(keep_pins((struct dentry *)ctx[1]), path_unlink, const struct path *directory,
	      struct dentry *dentry)
{
	const __u32 magic = dentry->d_sb->s_magic;
	const int error = judge_entry(tag, directory->mnt, dentry);

	if (error || (magic != NFS_SUPER_MAGIC && magic != FUSE_SUPER_MAGIC))
		return error;
	return decide_path(tag, CF_FS_READ) != CF_ALLOWED && tag->query.excluded
		       ? deny_place(tag)
		       : allow_unless_incomplete(tag);
}

/* O_CREAT asks here before it knows whether the file exists, and goes on after a denial if it does.
 * Nothing can be created in /proc, so `>/dev/stderr` is spared that record.
 */
LSM_HOOK(path_mknod, const struct path *directory, struct dentry *dentry, __u16 mode)
{
	if (dentry->d_sb->s_magic == PROC_SUPER_MAGIC)
		return 0;
	open_entry_query(tag, directory->mnt, dentry);
	if (cf_is_device(mode) || (mode & (S_ISUID | S_ISGID) && !is_in_writable_layer(tag)))
		return refuse_place(tag, CF_FS_WRITE, CF_ISOLATION);
	if (!(mode & S_IFMT) || S_ISREG(mode))
		tag->query.place.ownership = OURS;
	return require_path(tag, CF_FS_WRITE);
}

/* On 6.1 this is also ftruncate's hook, and then the path is the one inside the open file. */
LSM_HOOK(path_truncate, const struct path *path)
{
	const struct file *file = CONTAINER_OF(address_of(path), struct file, f_path);

	return is_exempt(tag, file) ? 0 : judge_entry(tag, path->mnt, path->dentry);
}

/* The kernel has checked that both ends are on one mount. A new name gets the file's ownership. */
static __always_inline void open_move_query(struct cf_tag *tag, const struct vfsmount *mount,
					    struct dentry *from, struct dentry *to)
{
	open_query(tag);
	tag->ends[0] = step_at(mount, address_of(from));
	tag->ends[1] = step_at(mount, address_of(to));
	tag->end_ownership[0] = ownership_at(tag, from, UNOWNED);
	tag->end_ownership[1] = ownership_at(tag, to, tag->end_ownership[0]);
}

LSM_HOOK(path_link, struct dentry *from, const struct path *directory, struct dentry *to)
{
	/* A link would keep a set-uid program runnable after its package has replaced it. */
	if (cf_is_set_id(BPF_CORE_READ(from, d_inode, i_mode))) {
		open_entry_query(tag, directory->mnt, from);
		if (!is_in_writable_layer(tag))
			return refuse_place(tag, CF_FS_WRITE, CF_ISOLATION);
	}
	open_move_query(tag, directory->mnt, from, to);
	return judge_move(tag, 0);
}

LSM_HOOK_ELSE(keep_pins((struct dentry *)ctx[1]) ?: keep_pins((struct dentry *)ctx[3]), path_rename,
	      const struct path *from_directory, struct dentry *from,
	      const struct path *to_directory, struct dentry *to, unsigned int flags)
{
	int error;

	open_move_query(tag, from_directory->mnt, from, to);
	if (flags & RENAME_WHITEOUT) { /* It leaves a device node behind. */
		set_path_to_end(tag, 0, ITSELF);
		return refuse_place(tag, CF_FS_WRITE, CF_ISOLATION);
	}
	error = judge_move(tag, 0);
	return error || !(flags & RENAME_EXCHANGE) ? error : judge_move(tag, 1);
}

/* A symlink at or above a hidden path would lead that path's users to a file that is not hidden. So
 * one may be created only where a rename could put it.
 */
LSM_HOOK(path_symlink, const struct path *directory, struct dentry *dentry)
{
	open_query(tag);
	tag->ends[0] = step_at(directory->mnt, address_of(dentry));
	tag->end_ownership[0] = UNOWNED;
	return is_movable(tag, 0) ? allow_unless_incomplete(tag) : deny_place(tag);
}

static __always_inline __u32 classes_of_flags(__u64 flags)
{
	return ((flags & O_ACCMODE) != O_WRONLY ? CLASS_BIT(CF_FS_READ) : 0) |
	       (flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? CLASS_BIT(CF_FS_WRITE) : 0);
}

/* The classes that the current system call may need on the file that its path leads to. openat2 has
 * its flags in user memory, where they could change, so it counts as reading and writing.
 */
__noinline __u32 classes_of_lookup(void)
{
	const struct pt_regs *registers = own_registers();
	const __u64 call = SYSCALL_NUMBER(registers);

	if (call == __NR_open)
		return classes_of_flags(SYSCALL_ARG2(registers));
	if (call == __NR_openat)
		return classes_of_flags(SYSCALL_ARG3(registers));
	if (call == __NR_openat2)
		return CLASS_BIT(CF_FS_READ) | CLASS_BIT(CF_FS_WRITE);
	if (call == __NR_creat || call == __NR_truncate)
		return CLASS_BIT(CF_FS_WRITE);
	return call == __NR_execve || call == __NR_execveat
		       ? CLASS_BIT(CF_FS_READ) | CLASS_BIT(CF_FS_EXEC)
		       : 0;
}

/* A rule on a name also holds for a symlink of that name, although it does not cover the target.
 * Following a link takes no grant, so only an exception or a deny rule can refuse it.
 */
__noinline int is_link_hidden(struct cf_tag *tag, __u64 mount, __u64 dentry, enum cf_class cls)
{
	const struct cf_sandbox *sandbox = tag ? sandbox_of(tag) : NULL;
	const struct cf_class_terms *terms;
	const struct cf_ceiling *ceiling;
	__u64 lengths;

	if (!tag || !sandbox)
		return false;
	tag->query.cls = cls;
	terms = terms_of(tag, entry_at(&cf_bindings, tag->query.binding));
	ceiling = terms ? entry_at(&cf_ceilings, terms->ceiling) : NULL;
	lengths = sandbox->summary.names.lengths | (ceiling ? ceiling->summary.names.lengths : 0);
	if (!(lengths >> name_length_of(dentry) % 64 & 1))
		return false;
	set_path(tag, (struct cf_step){mount, dentry}, UNOWNED);
	tag->query.constraints.changes_entry = tag->query.constraints.not_learned =
		tag->query.own_name_only = true;
	return decide_path(tag, cls) != CF_ALLOWED && (tag->query.excluded || tag->query.gave_up);
}

/* At this point the kernel's path look-up is still in the link's folder, which gives the mount. */
LSM_HOOK(inode_follow_link, struct dentry *dentry)
{
	const struct vfsmount *mount = bpf_get_current_task_btf()->nameidata->path.mnt;
	const __u32 classes = classes_of_lookup();
	struct cf_step link;

	if (!classes)
		return 0;
	link = step_at(mount, address_of(dentry));
	open_query(tag);
#pragma nounroll
	for (__u32 cls = CF_FS_READ; cls <= CF_FS_EXEC; cls++) {
		if (classes >> cls & 1 && is_link_hidden(tag, link.mount, link.dentry, cls))
			return deny_place(tag);
	}
	return 0;
}
