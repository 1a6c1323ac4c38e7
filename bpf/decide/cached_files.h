/* The fast path for open files. It tries the task's cache first, and otherwise makes the full
 * decision and caches what it can of the result.
 */
#pragma once

#include "cache/recent.h"
#include "cache/trees.h"
#include "decide/files.h"
#include "decide/inotify.h"

/* Whether the file's path alone decides access, unlike that of most devices or of shared memory. */
static __always_inline bool is_plain(const struct cf_tag *tag, const struct file *file)
{
	struct inode *inode = file->f_inode;

	if (cf_is_device(inode->i_mode) &&
	    (!S_ISCHR(inode->i_mode) || !cf_is_harmless_device(inode->i_rdev) ||
	     inode->i_rdev == CF_TTY_DEVICE || is_tun_or_tap(file) ||
	     (container_number(tag) && !cf_is_basic_device(inode->i_rdev))))
		return false;
	return ownership_of(tag, inode) == UNOWNED;
}

/* Whether the last verdict came from the path alone, and so holds for other plain files there. */
__noinline int is_cacheable(struct cf_tag *tag, enum cf_class cls)
{
	const struct cf_place *place;
	const struct dentry *dentry;
	__u32 magic;

	if (!tag)
		return false;
	place = &tag->query.place;
	dentry = (const struct dentry *)place->start.dentry;
	magic = BPF_CORE_READ(dentry, d_sb, s_magic);
	return place->located && place->walk.end == STEP_TOP && !place->walk.caseless_depth &&
	       !place->walk.is_private && place->ownership == UNOWNED &&
	       magic != PROC_SUPER_MAGIC && !cf_ignores_case(magic) &&
	       treatment_of(tag, cls) == CF_BY_PATH;
}

/* Call this after decide_path has allowed the traced path. It caches the largest tree that is known
 * to be allowed, and returns whether the verdict may be cached at all.
 *
 * No rule is at or beneath the first name that the trie lacks, so that name's tree is allowed. The
 * trie node above it is a better top, if a second decision allows everything beneath it.
 */
__noinline int cache_widest_tree(struct cf_tag *tag, enum cf_class cls)
{
	struct cf_query *query;
	__u32 names_below;
	enum freedom freedom;
	bool whole;

	if (!tag)
		return false;
	freedom = container_number(tag) ? freedom_in_container(tag, cls) : NOT_FREE;
	if (freedom == FREE_MOUNT)
		cache_store_tree(tag, TRACE_LENGTH);
	if (freedom != NOT_FREE)
		return true;
	if (!is_cacheable(tag, cls) || !cache_accept_verdict(tag))
		return false;
	query = &tag->query;
	/* Its other names may have other rules beneath them. */
	if (query->place.inner_mount && query->place.best_rank == NAME_CHOSEN)
		return true;
	names_below = query->place.names_below;
	query->place.names_below = 0;
	query->constraints.whole_tree = query->constraints.no_prefixes = true;
	whole = decide(tag, cls) == CF_ALLOWED && cache_accept_verdict(tag);
	query->place.names_below = names_below;
	query->constraints.whole_tree = query->constraints.no_prefixes = false;
	if (whole || names_below)
		cache_store_tree(tag, whole ? names_below : names_below - 1);
	return true;
}

/* As require_all, for a traced path. `unknown` are the classes that no cached tree allows. */
__noinline int decide_and_cache(struct cf_tag *tag, __u64 file, __u32 classes, __u32 unknown)
{
	static const enum cf_class order[] = {CF_FS_EXEC, CF_FS_READ, CF_FS_WRITE};
	bool cacheable = true;

	if (!tag)
		return -EPERM;
#pragma unroll
	for (int i = 0; i < 3; i++) {
		if (!(classes & CLASS_BIT(order[i])))
			continue;
		if (decide_path(tag, order[i]) != CF_ALLOWED)
			return deny_place(tag);
		if (unknown & CLASS_BIT(order[i]) && !cache_widest_tree(tag, order[i]))
			cacheable = false;
	}
	if (cacheable)
		cache_store_file(&tag->cache, file, classes);
	return 0;
}

#define NOT_PLAIN 1

/* Returns 0, a negative errno, or NOT_PLAIN if the caller must make the full decision. Not for an
 * overlay's real file, nor for one that this open has created.
 */
static __always_inline int judge_plain_file(struct cf_tag *tag, const struct file *file,
					    __u32 classes)
{
	__u32 unknown;

	if (!is_plain(tag, file) || !trace_file(tag, file))
		return NOT_PLAIN;
	unknown = cache_lookup_trees(tag, classes);
	if (!cache_validate_paths(tag)) /* A rename may have raced with the trace. */
		return NOT_PLAIN;
	if (!unknown) {
		cache_store_file(&tag->cache, number_of(tag, file), classes);
		return 0;
	}
	open_file_query(tag, file, UNOWNED);
	return decide_and_cache(tag, number_of(tag, file), classes, unknown);
}

/* As judge_file, for a read or a write, and through the cache. */
static __always_inline int judge_use(struct cf_tag *tag, const struct file *file, __u32 classes)
{
	int verdict;

	if (cache_lookup_file(tag, file, classes) || file->f_inode->i_sb->s_magic == PIPEFS_MAGIC ||
	    is_in_exec() || is_overlay_real_file(tag, file) || uses_backing_file(tag, file))
		return 0;
	if (file->f_inode->i_sb->s_magic == ANON_INODE_FS_MAGIC && is_inotify(file))
		return judge_watches(tag, number_of(tag, file));
	verdict = is_exempt(tag, file) ? NOT_PLAIN : judge_plain_file(tag, file, classes);
	return verdict == NOT_PLAIN
		       ? judge_file(tag, file, classes, classes & CLASS_BIT(CF_FS_READ))
		       : verdict;
}
