/* The short way for an open file: from what the task remembers, and else by the full decision, of
 * which it then remembers what it can.
 */
#pragma once

#include "cache/trees.h"
#include "decide/files.h"
#include "decide/inotify.h"

static __always_inline bool recall_open_file(const struct cf_memory *memory, __u64 file, __u64 life,
					     __u32 classes)
{
	for (int i = 0; i < REMEMBERED_FILES; i++) {
		const struct cf_known_file *known = &memory->files[i];

		if (known->file == file && known->life == life && !(classes & ~known->classes))
			return true;
	}
	return false;
}

static __always_inline void remember_open_file(struct cf_memory *memory, __u64 file, __u32 classes)
{
	struct cf_watch *watch = watch_on(file);

	if (watch)
		memory->files[memory->next_file++ % REMEMBERED_FILES] =
			(struct cf_known_file){file, watch_life(watch), classes};
}

/* Whether its path is all that there is to judge. */
static __always_inline bool is_plain(const struct cf_tag *tag, const struct file *file)
{
	struct inode *inode = file->f_inode;

	if (is_device(inode->i_mode) &&
	    ((inode->i_mode & S_IFMT) != S_IFCHR || !cf_is_harmless_device(inode->i_rdev) ||
	     inode->i_rdev == CF_TTY_DEVICE || is_tun_or_tap(file)))
		return false;
	return ownership_of(tag, inode) == UNOWNED;
}

/* As require_all, for a path that is traced. `unknown` are the classes that no tree allows. */
__noinline int learn_file(struct cf_tag *tag, __u64 file, __u32 classes, __u32 unknown)
{
	static const enum cf_class order[] = {CF_FS_EXEC, CF_FS_READ, CF_FS_WRITE};
	bool lasting = true;

	if (!tag)
		return -EPERM;
#pragma unroll
	for (int i = 0; i < 3; i++) {
		if (!(classes & WANT(order[i])))
			continue;
		if (examine(tag, order[i]) != CF_ALLOWED)
			return deny_place(tag);
		if (unknown & WANT(order[i]) && !remember_tree(tag, order[i]))
			lasting = false;
	}
	if (lasting)
		remember_open_file(&tag->memory, file, classes);
	return 0;
}

#define NOT_PLAIN 1

/* Returns 0, a denial, or NOT_PLAIN. The file is no stand-in, and was not made by this open. */
static __always_inline int judge_plain_file(struct cf_tag *tag, const struct file *file,
					    __u32 classes)
{
	__u32 unknown;

	if (!is_plain(tag, file) || !trace_file(tag, file))
		return NOT_PLAIN;
	unknown = recall_trees(tag, classes);
	if (!paths_hold(tag)) /* Only this says that the trace is true. */
		return NOT_PLAIN;
	if (!unknown) {
		remember_open_file(&tag->memory, number_of(tag, file), classes);
		return 0;
	}
	open_file_query(tag, file, UNOWNED);
	return learn_file(tag, number_of(tag, file), classes, unknown);
}

static __always_inline bool is_remembered(struct cf_tag *tag, const struct file *file,
					  __u32 classes)
{
	const __u64 address = number_of(tag, file);
	const struct cf_watch *watch = watch_on(address);

	return watch && recall_open_file(&tag->memory, address, READ_ONCE(watch->life), classes) &&
	       paths_hold(tag);
}

/* As judge_file, for a read or a write. */
static __always_inline int judge_use(struct cf_tag *tag, const struct file *file, __u32 classes)
{
	int verdict;

	if (is_remembered(tag, file, classes) || file->f_inode->i_sb->s_magic == PIPEFS_MAGIC ||
	    is_in_exec() || is_stand_in(tag, file) || uses_backing_file(tag, file))
		return 0;
	if (file->f_inode->i_sb->s_magic == ANON_INODE_FS_MAGIC && is_inotify(file))
		return judge_watches(tag, number_of(tag, file));
	verdict = is_exempt(tag, file) ? NOT_PLAIN : judge_plain_file(tag, file, classes);
	return verdict == NOT_PLAIN ? judge_file(tag, file, classes, classes & WANT(CF_FS_READ))
				    : verdict;
}
