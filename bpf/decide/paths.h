/* Makes the shared decision for a path, and repeats it if a rename races with it. */
#pragma once

#include "decide/require.h"
#include "decide/special_files.h"
#include "path/trie.h"

/* A rename of the file or of a directory above it uses up a try, and so does each further name. */
#define MAX_TRIES 64

/* Makes the path at `start` the object of an open query. */
static __always_inline void set_path(struct cf_tag *tag, struct cf_step start,
				     enum cf_ownership ownership)
{
	set_object(tag, CF_OBJECT_PATH, 0, 0, 0);
	tag->query.place.start = start;
	tag->query.place.inner_mount = 0;
	tag->query.place.ownership = ownership;
	tag->query.place.located = false;
}

/* Only files that a sandbox made in /dev/shm have an owner. */
static __always_inline enum cf_ownership ownership_of(const struct cf_tag *tag, struct inode *inode)
{
	const struct cf_inode_state *state;

	if (!inode || inode->i_sb->s_magic != TMPFS_MAGIC)
		return UNOWNED;
	state = inode_state_of(inode, 0);
	if (!state)
		return UNOWNED;
	return has_made(tag, state) ? OURS : THEIRS;
}

static __always_inline bool is_in_shm(const struct cf_place *place)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const __u32 shm_depth = 2;
	const struct cf_rule *edge;
	__u32 node = place->node;

	if (!config || place->walk.depth != shm_depth + 1)
		return false;
	/* The trie may know the file's own name too, in as many as 16 chunks. */
	for (int chunk = 0; chunk < 16 && node != config->shm_node && !place->names_below;
	     chunk++) {
		edge = rule_at(node);
		node = edge ? edge->key.owner : 0;
	}
	return node == config->shm_node;
}

/* The daemon's folders are refused, and its public files and a sandbox's own shared memory are
 * allowed, whatever the rules say. For any other located path this returns CF_LIMIT, meaning that
 * decide() must answer.
 */
__noinline enum cf_reason decide_without_rules(const struct cf_tag *tag, enum cf_class cls)
{
	const struct cf_place *place;

	if (!tag)
		return CF_ISOLATION;
	place = &tag->query.place;
	if (place->walk.public_depth && cls == CF_FS_READ)
		return CF_ALLOWED;
	if (place->walk.is_private && cls != CF_UNIX_CONNECT)
		return CF_ISOLATION;
	if (place->ownership == OURS && (cls == CF_FS_READ || cls == CF_FS_WRITE) &&
	    is_in_shm(place))
		return CF_ALLOWED;
	return CF_LIMIT;
}

/* Whether no rename or mount has changed the path since locate_path. */
__noinline int path_is_unchanged(struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_place *place;
	__u32 end;

	if (!tag || !config)
		return false;
	place = &tag->query.place;
	if (!(place->moves & MOVING) && count_moves(config) == place->moves)
		return true;
	end = place->walk.end;
	place->located =
		walk_to_root(tag, 0) == end && place->walk.fingerprint == place->fingerprint;
	return place->located;
}

/* As decide(), for the query's path, and with the rules for special files. */
__noinline enum cf_reason decide_path(struct cf_tag *tag, enum cf_class cls)
{
	const enum cf_treatment treatment = treatment_of(tag, cls);
	struct cf_query *query;

	if (!tag)
		return CF_LIMIT;
	query = &tag->query;
	query->cls = cls;
	query->excluded = false;
	query->capability_names = 0;
	query->constraints.by_name = treatment == CF_BY_NAME;
	if (treatment == CF_FREE || treatment == CF_FORBIDDEN)
		return query->reason = treatment == CF_FREE ? CF_ALLOWED : CF_ISOLATION;
	use_outer_mount(tag);
	for (int try = 0; try < MAX_TRIES; try++) {
		if (!query->place.located && !locate_path(tag))
			continue;
		query->waived = false;
		query->reason = decide_without_rules(tag, cls);
		if (query->reason == CF_LIMIT)
			decide(tag, cls);
		if (!path_is_unchanged(tag) || (query->place.inner_mount && try_other_name(tag)))
			continue;
		if (query->waived && !query->constraints.not_learned)
			record_use_of_place(tag);
		query->gave_up |= query->reason == CF_LIMIT;
		return query->reason;
	}
	query->gave_up = true;
	return query->reason = CF_LIMIT;
}

static __always_inline int require_path(struct cf_tag *tag, enum cf_class cls)
{
	return decide_path(tag, cls) == CF_ALLOWED ? 0 : deny_place(tag);
}

/* Returns 0 or a negative errno. `classes` is a mask of CLASS_BIT(). */
__noinline int require_all(struct cf_tag *tag, __u32 classes)
{
	if (!tag)
		return -EPERM;
	if ((classes & CLASS_BIT(CF_FS_EXEC) && decide_path(tag, CF_FS_EXEC) != CF_ALLOWED) ||
	    (classes & CLASS_BIT(CF_FS_READ) && decide_path(tag, CF_FS_READ) != CF_ALLOWED) ||
	    (classes & CLASS_BIT(CF_FS_WRITE) && decide_path(tag, CF_FS_WRITE) != CF_ALLOWED))
		return deny_place(tag);
	return 0;
}

/* For a hook that allows a call because some other access is denied. If that denial was only a
 * search that gave up, the call is refused with `limit`.
 */
static __always_inline int allow_unless_incomplete(struct cf_tag *tag)
{
	return tag->query.gave_up ? refuse_place(tag, CF_FS_WRITE, CF_LIMIT) : 0;
}
