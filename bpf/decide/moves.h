/* Rename and link. Rules go by path, so moving a file could change what may be done with it. */
#pragma once

#include "decide/paths.h"

enum view {
	ITSELF,
	WHOLE_TREE,
};

static __always_inline void set_path_to_end(struct cf_tag *tag, __u32 end, enum view view)
{
	set_path(tag, tag->ends[end & 1], tag->end_ownership[end & 1]);
	tag->query.constraints.changes_entry = true;
	tag->query.constraints.whole_tree = view == WHOLE_TREE;
}

static __always_inline const struct inode *inode_at_end(const struct cf_tag *tag, __u32 end)
{
	const struct dentry *dentry = (const struct dentry *)tag->ends[end & 1].dentry;

	return BPF_CORE_READ(dentry, d_inode);
}

/* Whether, after a decision on a directory's destination, a scope may lie beneath it. All sandboxes
 * share the trie, so this may take another's scope for ours, which errs on the side of refusing.
 */
static __always_inline bool may_have_scope_beneath(const struct cf_tag *tag, enum cf_class cls)
{
	const struct cf_sandbox *sandbox = subject_of(tag);

	return !sandbox || (!tag->query.place.names_below &&
			    READ_ONCE(sandbox->summary.classes) & CLASS_BIT(cls));
}

static __always_inline bool is_minted_for_writing(struct cf_tag *tag, __u32 end)
{
	set_path_to_end(tag, end, WHOLE_TREE);
	tag->query.constraints.undelegated = true;
	return decide_path(tag, CF_FS_WRITE) == CF_ALLOWED;
}

/* Whether the destination would give some access of this class that the source does not. If so,
 * the query is left with the source's denial.
 */
static __always_inline bool would_expose(struct cf_tag *tag, __u32 from, enum cf_class cls,
					 bool directory)
{
	bool reachable, stays_hidden;
	__u32 names;

	set_path_to_end(tag, from, WHOLE_TREE);
	if (decide_path(tag, cls) == CF_ALLOWED && !(directory && tag->query.capability_names))
		return false;
	/* A capability that excludes names may hide files anywhere in the tree, and a hook can't
	 * search for them. They stay hidden only under a capability that excludes the same names.
	 */
	names = tag->query.reason == CF_ALLOWED ? tag->query.capability_names : 0;
	set_path_to_end(tag, !from, ITSELF);
	tag->query.constraints.other_names = names;
	reachable = decide_path(tag, cls) == CF_ALLOWED ||
		    (directory && may_have_scope_beneath(tag, cls));
	stays_hidden = tag->query.excluded;
	if (!reachable && cls == CF_FS_READ && tag->query.subject == tag->handle) {
		/* Whoever delegated the right to write may be able to read there. */
		set_path_to_end(tag, !from, ITSELF);
		if (!names || decide_path(tag, cls) != CF_ALLOWED)
			reachable = !is_minted_for_writing(tag, from);
	}

	set_path_to_end(tag, from, WHOLE_TREE);
	tag->query.constraints.no_names = names != 0;
	if (decide_path(tag, cls) == CF_ALLOWED)
		return false;
	return reachable || (tag->query.excluded && !stays_hidden);
}

/* Whether one end's whole tree may be written, and has nothing that is hidden from reading. */
__noinline int is_movable(struct cf_tag *tag, __u32 end)
{
	if (!tag)
		return false;
	set_path_to_end(tag, end, WHOLE_TREE);
	if (guard_on(inode_at_end(tag, end))) {
		tag->query.cls = CF_FS_WRITE;
		tag->query.reason = CF_ISOLATION;
		return false;
	}
	return decide_path(tag, CF_FS_WRITE) == CF_ALLOWED &&
	       (decide_path(tag, CF_FS_READ) == CF_ALLOWED || !tag->query.excluded);
}

/* Whether the move would give the query's subject any access that it lacks. fs:exec is left out,
 * since a program that can be read can be copied.
 */
__noinline int exposes(struct cf_tag *tag, __u32 from)
{
	const struct inode *inode;
	__u32 type;

	if (!tag)
		return true;
	inode = inode_at_end(tag, from);
	type = BPF_CORE_READ(inode, i_mode) & S_IFMT;
	return would_expose(tag, from, CF_FS_READ, type == S_IFDIR) ||
	       (type == S_IFDIR && would_expose(tag, from, CF_FS_WRITE, true)) ||
	       ((type == S_IFDIR || type == S_IFSOCK) &&
		would_expose(tag, from, CF_UNIX_CONNECT, type == S_IFDIR));
}

/* Makes the query about the subject's parent, unless there is none or that one is learning. */
__noinline int ask_parent(struct cf_tag *tag)
{
	const struct cf_sandbox *parent;
	__u64 handle;

	if (!tag)
		return false;
	handle = parent_of(tag->query.subject);
	parent = handle ? sandbox_by_handle(handle) : NULL;
	if (!parent || parent->learning)
		return false;
	set_subject(tag, handle);
	return true;
}

/* An agent must not be able to have its child make a move that it may not make itself. */
static __always_inline bool exposes_to_ancestor(struct cf_tag *tag, __u32 from)
{
	bool exposed = false;

#pragma nounroll
	for (int level = 0; level < CF_MAX_NESTING && !exposed && ask_parent(tag); level++)
		exposed = exposes(tag, from);
	set_subject(tag, tag->handle);
	tag->query.reason = CF_NO_CAPABILITY;
	return exposed;
}

/* Judges giving the file at tag->ends[from] the name at the other end. */
static __always_inline int judge_move(struct cf_tag *tag, __u32 from)
{
	if (!is_movable(tag, from) || !is_movable(tag, !from) || exposes(tag, from) ||
	    exposes_to_ancestor(tag, from))
		return deny_place(tag);
	return allow_unless_incomplete(tag);
}
