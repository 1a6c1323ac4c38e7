/* Caches directory trees in which everything is allowed, except names that are excluded at any
 * depth. A tree is identified by its mount and by the names that lead to its top, compared in full,
 * so it does not matter if the kernel frees and reuses the dentries.
 */
#pragma once

#include "cache/validity.h"
#include "path/walk.h"

/* Reads the next 8 bytes of a name that has `left` bytes left, padded with zeros. A dentry's name
 * is aligned, so the read stays within its allocation.
 */
static __always_inline __u64 word_at(__u64 name, __u32 left)
{
	__u64 word;

	read_kernel(&word, sizeof(word), (const void *)name);
	return left < 8 ? word & ~(~0ULL << 8 * left) : word;
}

/* For a name that has the length of an excluded one: whether its first bytes may match too. */
__noinline int may_be_excluded(const struct cf_tag *tag, __u64 name, __u32 length)
{
	return !tag || tag->cache.excluded.starts >> cf_start_bit(word_at(name, length)) % 64 & 1;
}

__noinline int is_private_at(__u64 inode)
{
	return guard_on((const struct inode *)inode) == CF_PRIVATE;
}

/* Fills tag->trace with the names from a file up to the root of its mount. The result can be
 * trusted only if cache_validate_paths succeeds afterwards. Returns false if only the full decision
 * can judge this path.
 */
static __always_inline bool trace_file(struct cf_tag *tag, const struct file *file)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const struct vfsmount *mount = file->f_path.mnt;
	const struct dentry *root = mount->mnt_root, *dentry = file->f_path.dentry;
	struct cf_trace *trace = &tag->trace;

	if (!config)
		return false;
	trace->mount = number_of(tag, mount);
	trace->maybe_excluded = 0;
	for (int level = 0; level < TRACE_LENGTH; level++) {
		const struct inode *inode = dentry->d_inode;
		__u32 length;

		if (inode->i_flags & S_CASEFOLD)
			return false;
		if (dentry == root) {
			trace->depth = level;
			return true;
		}
		length = dentry->d_name.len;
		if (length > NAME_MAX || (config->private_bits >> inode->i_ino % 64 & 1 &&
					  is_private_at(number_of(tag, inode))))
			return false;
		trace->names[level] = (__u64)dentry->d_name.name;
		trace->lengths[level] = length;
		if (tag->cache.excluded.lengths >> length % 64 & 1)
			trace->maybe_excluded |=
				(may_be_excluded(tag, READ_ONCE(trace->names[level]), length) & 1U)
				<< level;
		dentry = dentry->d_parent;
	}
	return false;
}

/* A tree's text is its names from the mount's root down, each padded with zeros to a whole word.
 * This returns the next word of the traced path in that form.
 */
static __always_inline __u64 next_word(struct cf_trace *trace)
{
	const __u64 level = (trace->depth - 1U - READ_ONCE(trace->names_done)) % TRACE_LENGTH;
	const __u32 offset = READ_ONCE(trace->offset), left = trace->lengths[level] - offset;

	trace->offset = left < 8 ? 0 : offset + 8;
	trace->names_done += left < 8;
	return word_at(trace->names[level] + offset, left);
}

/* Whether the traced path starts with this tree's. */
__noinline int trace_starts_with(struct cf_tag *tag, const struct cf_cached_tree *tree)
{
	struct cf_trace *trace;

	if (!tag || !tree)
		return false;
	trace = &tag->trace;
	if (tree->depth > trace->depth)
		return false;
	trace->names_done = trace->offset = 0;
	for (int i = 0; i < TREE_WORDS && READ_ONCE(trace->names_done) < tree->depth; i++) {
		if (next_word(trace) != tree->text[i])
			return false;
	}
	return trace->names_done == tree->depth;
}

/* Returns those of `classes` that no cached tree allows on the traced path. */
__noinline __u32 cache_lookup_trees(struct cf_tag *tag, __u32 classes)
{
	const struct cf_trace *trace;

	if (!tag)
		return classes;
	trace = &tag->trace;
	for (int i = 0; i < CACHED_TREES && classes; i++) {
		const struct cf_cached_tree *tree = &tag->cache.trees[i];

		if (tree->mount == trace->mount && tree->classes & classes &&
		    trace_starts_with(tag, tree) &&
		    !(trace->maybe_excluded &
		      ~(~0U << ((__u32)trace->depth - tree->depth) % TRACE_LENGTH)))
			classes &= ~tree->classes;
	}
	return classes;
}

/* Replaces the oldest tree with the first `depth` names of the traced path, if they fit. */
__noinline int add_tree(struct cf_tag *tag, __u32 depth, __u32 classes)
{
	struct cf_cached_tree *tree;
	struct cf_trace *trace;
	__u64 oldest;

	if (!tag)
		return 0;
	trace = &tag->trace;
	oldest = tag->cache.next_tree;
	barrier_var(oldest);
	if (oldest >= CACHED_TREES)
		oldest = 0;
	tree = &tag->cache.trees[oldest];
	tree->mount = 0;
	trace->names_done = trace->offset = 0;
	for (int i = 0; i < TREE_WORDS && READ_ONCE(trace->names_done) < depth; i++)
		tree->text[i] = next_word(trace);
	if (trace->names_done != depth)
		return 0;
	tree->mount = trace->mount;
	tree->depth = depth;
	tree->classes = classes;
	tag->cache.next_tree = oldest + 1;
	return 0;
}

/* Caches the tree whose top is `height` names above the traced file, or else the whole mount. */
__noinline int cache_store_tree(struct cf_tag *tag, __u32 height)
{
	const struct cf_class_terms *terms;
	const struct cf_sandbox *sandbox;
	const struct cf_ceiling *ceiling;
	struct cf_verdict_cache *cache;
	__u32 depth;

	if (!tag)
		return 0;
	cache = &tag->cache;
	sandbox = sandbox_of(tag);
	terms = terms_of(tag, entry_at(&cf_bindings, tag->query.binding));
	ceiling = terms ? entry_at(&cf_ceilings, terms->ceiling) : NULL;
	if (!sandbox || !ceiling)
		return 0;
	cache->excluded.lengths |= sandbox->summary.names.lengths | ceiling->summary.names.lengths;
	cache->excluded.starts |= sandbox->summary.names.starts | ceiling->summary.names.starts;
	depth = tag->trace.depth > height ? tag->trace.depth - height : 0;
	for (int i = 0; i < CACHED_TREES; i++) {
		struct cf_cached_tree *tree = &cache->trees[i];

		if (tree->mount == tag->trace.mount && tree->depth == depth &&
		    trace_starts_with(tag, tree)) {
			tree->classes |= CLASS_BIT(tag->query.cls);
			return 0;
		}
	}
	return add_tree(tag, depth, CLASS_BIT(tag->query.cls));
}
