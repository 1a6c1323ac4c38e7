/* Follows a path or an abstract name down the trie of all scopes, as far as the trie has it. */
#pragma once

#include "path/move_counts.h"
#include "path/walk.h"

static long seek_edge(__u32 index, struct loop *loop)
{
	struct cf_cursor *cursor = &loop->tag->query.rules;
	const struct cf_rule *rule = rule_at(cursor->rule);

	cursor->done = !rule || same_key(&rule->key, &cursor->key);
	if (!rule || cursor->done)
		return 1;
	cursor->rule = load_acquire(rule->next);
	return 0;
}

enum descent {
	DESCENT_ON,
	DESCENT_OVER,
	DESCENT_FAILED,
};

/* Follows the next chunk of the current name. */
__noinline enum descent follow_chunk(struct cf_tag *tag)
{
	struct loop loop = {tag};
	struct cf_cursor *cursor;
	struct cf_place *place;

	if (!tag)
		return DESCENT_FAILED;
	cursor = &tag->query.rules;
	place = &tag->query.place;
	if (place->name_length > NAME_MAX)
		return DESCENT_OVER;
	cursor->key = (union cf_key){
		.owner = place->edge, .owner_kind = CF_OWNER_NODE, .level = place->name_length};
	read_chunk(cursor->key.place, place->name, place->name_length);
	cursor->rule = first_in_chain(&cursor->key);
	bpf_loop(MAX_STEPS, seek_edge, &loop, 0);
	if (!cursor->done || !cursor->rule)
		return cursor->done ? DESCENT_OVER : DESCENT_FAILED;
	place->edge = cursor->rule;
	if (place->name_length > CF_CHUNK) {
		place->name += CF_CHUNK;
		place->name_length -= CF_CHUNK;
		return DESCENT_ON;
	}
	place->name = 0;
	place->node = place->edge;
	if (--place->names_below && place->names_below == place->walk.caseless_depth)
		place->caseless_node = place->node;
	return place->names_below ? DESCENT_ON : DESCENT_OVER;
}

/* The trail holds only TRAIL_LENGTH dentries, so a deeper path takes another walk to refill it. */
static __always_inline bool take_next_name(struct cf_tag *tag)
{
	struct cf_place *place = &tag->query.place;
	const __u32 top =
		place->trail_end < place->walk.depth ? place->trail_end : place->walk.depth;
	__u64 dentry;

	if (place->names_below + TRAIL_LENGTH <= top &&
	    (walk_to_root(tag, place->names_below) != STEP_TOP ||
	     place->walk.fingerprint != place->fingerprint))
		return false;
	dentry = place->trail[(place->names_below - 1) % TRAIL_LENGTH];
	place->name = name_of(dentry);
	place->name_length = name_length_of(dentry);
	return true;
}

static long descend_one(__u32 index, struct loop *loop)
{
	struct cf_place *place = &loop->tag->query.place;
	enum descent descent = DESCENT_FAILED;

	if (place->name || take_next_name(loop->tag))
		descent = follow_chunk(loop->tag);
	place->located = descent == DESCENT_OVER;
	return descent == DESCENT_ON ? 0 : 1;
}

static __always_inline bool descend(struct cf_tag *tag, __u32 root, __u32 names)
{
	struct cf_place *place = &tag->query.place;
	struct loop loop = {tag};

	place->node = place->edge = root;
	place->names_below = names;
	place->caseless_node = names && names == place->walk.caseless_depth ? root : 0;
	place->located = !names;
	if (names)
		bpf_loop(MAX_STEPS, descend_one, &loop, 0);
	return place->located;
}

/* Finds the deepest trie node on the query's path. Returns false after a race, or if the path is
 * too deep. A path that leads to no root gets no node.
 */
__noinline int locate_path(struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const __u64 moves = config ? count_moves(config) : MOVING;
	const __u32 end = walk_to_root(tag, MAX_WALK_STEPS);
	struct cf_place *place;

	if (!tag || (end != STEP_TOP && end != STEP_UNREACHABLE))
		return false;
	place = &tag->query.place;
	place->moves = moves;
	place->fingerprint = place->walk.fingerprint;
	place->name = 0;
	if (end == STEP_TOP)
		return descend(tag, CF_PATH_ROOT, place->walk.depth);
	place->node = place->caseless_node = 0;
	place->names_below = 1;
	return place->located = true;
}

/* The same for an abstract name, whose length and address are in `start`. It can't change. */
__noinline int locate_abstract(struct cf_tag *tag)
{
	struct cf_place *place;

	if (!tag)
		return false;
	place = &tag->query.place;
	place->walk.names = place->walk.caseless_depth = 0;
	place->name_length = place->start.mount;
	place->name = place->start.dentry;
	return descend(tag, CF_ABSTRACT_ROOT, 1);
}
