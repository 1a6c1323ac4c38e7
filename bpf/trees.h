/* Remembers that everything beneath a directory is allowed, bar names that are excluded anywhere.
 * The directory is known by its mount and by the names that lead to it there, compared in full, so
 * it does not matter which dentries stand for them.
 */
#pragma once

#include "memory.h"
#include "places.h"

__noinline int is_private_at(__u64 inode)
{
	return guard_on((const struct inode *)inode) == CF_PRIVATE;
}

/* Notes the names from a file up to the root of its mount. They are true if paths_hold afterwards.
 * Returns false if only the full decision can judge this path.
 */
static __always_inline bool trace_file(struct cf_tag *tag, const struct file *file)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const struct vfsmount *mount = file->f_path.mnt;
	const struct dentry *root = mount->mnt_root, *dentry = file->f_path.dentry;
	struct cf_trace *trace = &tag->memory.trace;

	if (!config)
		return false;
	trace->mount = number_of(tag, mount);
	trace->lengths_seen = 0;
	for (int depth = 0; depth < TRACE_LENGTH; depth++) {
		const struct inode *inode = dentry->d_inode;
		__u32 length;

		if (inode->i_flags & S_CASEFOLD)
			return false;
		if (dentry == root) {
			trace->depth = depth;
			return true;
		}
		if (config->private_bits >> inode->i_ino % 64 & 1 &&
		    is_private_at(number_of(tag, inode)))
			return false;
		length = dentry->d_name.len;
		trace->names[depth] = (__u64)dentry->d_name.name;
		trace->lengths[depth] = length < NAME_MAX ? length : NAME_MAX;
		trace->lengths_seen |= 1ULL << length % 64;
		dentry = dentry->d_parent;
	}
	return false;
}

/* The position in the trace of its name at this depth, where 0 is next to the root. */
static __always_inline __u64 level_at(const struct cf_trace *trace, __u32 depth)
{
	return (trace->depth - 1 - depth) % TRACE_LENGTH;
}

static long spell_name(__u32 depth, struct loop *loop)
{
	struct cf_trace *trace = &loop->tag->memory.trace;
	const __u64 level = level_at(trace, depth);
	__u64 used = trace->spelt, length = trace->lengths[level];

	barrier_var(used);
	barrier_var(length);
	trace->spelt = used + length + 1;
	if (used >= TREE_TEXT || length >= TREE_TEXT || used + length >= TREE_TEXT ||
	    bpf_probe_read_kernel((char *)trace->text + used, length,
				  (const void *)trace->names[level])) {
		trace->spelt = TREE_TEXT + 1;
		return 1;
	}
	return 0;
}

/* Leaves the first names of the trace in its text, with a zero after each, if they fit. */
__noinline int spell(struct cf_tag *tag, __u32 count)
{
	struct loop loop = {tag};

	if (!tag)
		return false;
	for (int i = 0; i < TREE_TEXT / 8; i++)
		tag->memory.trace.text[i] = 0;
	tag->memory.trace.spelt = 0;
	bpf_loop(count, spell_name, &loop, 0);
	return tag->memory.trace.spelt <= TREE_TEXT;
}

static long screen_name(__u32 level, struct loop *loop)
{
	struct cf_trace *trace = &loop->tag->memory.trace;
	const __u32 length = trace->lengths[level % TRACE_LENGTH];
	__u64 hash;

	if (!(trace->suspect.lengths >> length % 64 & 1))
		return 0;
	hash = hash_name(trace->text, trace->names[level % TRACE_LENGTH], length);
	trace->clear = length < NAME_MAX && !(trace->suspect.hashes >> hash % 64 & 1);
	return trace->clear ? 0 : 1;
}

/* Whether none of the names of the trace beneath a tree can be one that is excluded. */
static __always_inline bool is_clear_beneath(struct cf_tag *tag, const struct cf_known_tree *tree)
{
	struct cf_trace *trace = &tag->memory.trace;
	struct loop loop = {tag};

	if (!(tree->excluded.lengths & trace->lengths_seen))
		return true;
	trace->suspect = tree->excluded;
	trace->clear = true;
	bpf_loop(trace->depth - tree->depth, screen_name, &loop, 0);
	return trace->clear;
}

/* Tells most trees apart without a look at their names. */
static __always_inline __u16 hint_at(const struct cf_trace *trace, __u32 depth)
{
	return depth ? trace->lengths[level_at(trace, depth - 1)] : 0;
}

static __always_inline bool is_spelt(const struct cf_trace *trace, const struct cf_known_tree *tree)
{
	__u64 difference = 0;

	for (int i = 0; i < TREE_TEXT / 8; i++)
		difference |= trace->text[i] ^ tree->text[i];
	return !difference;
}

/* Those of the classes that this tree allows on the traced path. */
__noinline __u32 ask_tree(struct cf_tag *tag, const struct cf_known_tree *tree)
{
	const struct cf_trace *trace;

	if (!tag || !tree)
		return 0;
	trace = &tag->memory.trace;
	if (tree->depth > trace->depth || tree->hint != hint_at(trace, tree->depth) ||
	    !spell(tag, tree->depth) || !is_spelt(trace, tree) || !is_clear_beneath(tag, tree))
		return 0;
	return tree->classes;
}

/* Those of `classes` that no remembered tree allows on the traced path. */
__noinline __u32 recall_trees(struct cf_tag *tag, __u32 classes)
{
	if (!tag)
		return classes;
	for (int i = 0; i < REMEMBERED_TREES && classes; i++) {
		const struct cf_known_tree *tree = &tag->memory.trees[i];

		if (tree->mount == tag->memory.trace.mount && tree->classes & classes)
			classes &= ~ask_tree(tag, tree);
	}
	return classes;
}

/* Whether the answer came from the path alone, and would for any plain file on this mount. */
__noinline int is_ordinary(const struct cf_tag *tag, enum cf_class cls)
{
	const struct cf_place *place;
	const struct dentry *dentry;
	__u32 magic;

	if (!tag)
		return false;
	place = &tag->query.place;
	dentry = (const struct dentry *)place->start.dentry;
	magic = BPF_CORE_READ(dentry, d_sb, s_magic);
	return place->located && place->climb.end == STEP_TOP && !place->climb.folded &&
	       !place->climb.is_private && place->ownership == UNOWNED &&
	       magic != PROC_SUPER_MAGIC && !cf_ignores_case(magic) &&
	       treatment_of(tag, cls) == BY_PLACE;
}

/* The same tree may be known already, for other classes or with other names excluded. */
static __always_inline struct cf_known_tree *room_for_tree(struct cf_memory *memory, __u16 depth)
{
	__u64 oldest = memory->next_tree;
	struct cf_known_tree *tree;

	for (int i = 0; i < REMEMBERED_TREES; i++) {
		tree = &memory->trees[i];
		if (tree->mount == memory->trace.mount && tree->depth == depth &&
		    is_spelt(&memory->trace, tree))
			return tree;
	}
	barrier_var(oldest);
	if (oldest >= REMEMBERED_TREES)
		oldest = 0;
	memory->next_tree = oldest + 1;
	tree = &memory->trees[oldest];
	*tree = (struct cf_known_tree){.mount = memory->trace.mount,
				       .depth = depth,
				       .hint = hint_at(&memory->trace, depth)};
	__builtin_memcpy(tree->text, memory->trace.text, TREE_TEXT);
	return tree;
}

/* The tree's top has `height` names beneath it on the path, and may be above the mount. */
__noinline int store_tree(struct cf_tag *tag, __u32 height)
{
	const struct cf_class_terms *terms;
	const struct cf_sandbox *sandbox;
	const struct cf_ceiling *ceiling;
	struct cf_known_tree *tree;
	__u32 depth;

	if (!tag)
		return 0;
	sandbox = sandbox_of(tag);
	terms = terms_of(tag, entry_at(&cf_bindings, tag->query.binding));
	ceiling = terms ? entry_at(&cf_ceilings, terms->ceiling) : NULL;
	depth = tag->memory.trace.depth > height ? tag->memory.trace.depth - height : 0;
	if (!sandbox || !ceiling || !spell(tag, depth))
		return 0;
	tree = room_for_tree(&tag->memory, depth);
	tree->excluded.lengths |= sandbox->summary.names.lengths | ceiling->summary.names.lengths;
	tree->excluded.hashes |= sandbox->summary.names.hashes | ceiling->summary.names.hashes;
	tree->classes |= WANT(tag->query.cls);
	return 0;
}

/* After examine has allowed the traced path. Returns whether that may be remembered.
 *
 * No rule is at or beneath the first name that the trie lacks, so all of that tree is allowed too.
 * The node above it is the better top, if the decision allows the whole of it.
 */
__noinline int remember_tree(struct cf_tag *tag, enum cf_class cls)
{
	struct cf_query *query;
	__u32 beyond;
	bool whole;

	if (!tag || !is_ordinary(tag, cls) || !adopt_terms(tag))
		return false;
	query = &tag->query;
	beyond = query->place.beyond;
	query->place.beyond = 0;
	query->demands.whole_tree = true;
	whole = decide(tag, cls) == CF_ALLOWED && adopt_terms(tag);
	query->place.beyond = beyond;
	query->demands.whole_tree = false;
	if (whole || beyond)
		store_tree(tag, whole ? beyond : beyond - 1);
	return true;
}
