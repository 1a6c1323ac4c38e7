/* Finds the rules that cover a query's object, among those of one owner: a sandbox's grants, a
 * capability's exceptions, or a ceiling's allow and deny rules.
 */
#pragma once

#include "decide/name_rules.h"

#define NEXT_BY_NAME CF_PATH_ROOT /* No rule has this index. */

#define MATCH_ALLOW 1
#define MATCH_EXCLUDE 2
#define MATCH_FAILED 4

/* Clears the lowest set bit of a word that has one, and returns its position. */
static __always_inline __u32 take_lowest_bit(__u64 *word)
{
	__u64 below = (*word & -*word) - 1;

	*word &= *word - 1;
	below -= below >> 1 & 0x5555555555555555ULL;
	below = (below & 0x3333333333333333ULL) + (below >> 2 & 0x3333333333333333ULL);
	return ((below + (below >> 4)) & 0x0f0f0f0f0f0f0f0fULL) * 0x0101010101010101ULL >> 56;
}

static __always_inline __u64 top_bits(__u64 word, int count)
{
	if (count <= 0)
		return 0;
	return count >= 64 ? word : word & ~(~0ULL >> count);
}

static __always_inline bool is_in_trie(const struct cf_query *query)
{
	return query->object.kind == CF_OBJECT_PATH || query->object.kind == CF_OBJECT_ABSTRACT;
}

/* The node beneath which any exclusion counts as a match, or 0. That is so when the whole tree is
 * asked about, and in a directory that ignores case, where it might be another name for the object.
 */
static __always_inline __u32 node_to_search_beneath(const struct cf_query *query)
{
	const struct cf_place *place = &query->place;

	if (place->caseless_node)
		return place->caseless_node;
	return query->constraints.whole_tree && !place->names_below ? place->node : 0;
}

static __always_inline bool ignores_case(const struct cf_query *query)
{
	return query->object.kind == CF_OBJECT_PATH && query->place.walk.caseless_depth;
}

static __always_inline void start_search(const struct cf_query *query, struct cf_cursor *cursor,
					 enum cf_owner kind, __u32 owner,
					 const struct cf_summary *summary)
{
	const struct cf_place *place = &query->place;
	const __u64 ipv6 = query->object.endpoint.ipv6 ? ~0ULL : 0;
	const bool excludes = kind != CF_OWNER_SANDBOX;
	const __u64 classes = READ_ONCE(summary->classes) >> query->cls % 16;

	cursor->key.owner = owner;
	cursor->key.owner_kind = kind;
	cursor->key.cls = query->cls;
	cursor->rule = 0;
	cursor->done = false;
	if (is_in_trie(query)) {
		cursor->node = excludes && query->own_name_only ? 0 : place->node;
		cursor->searched_beneath =
			excludes && cursor->node ? node_to_search_beneath(query) : 0;
		cursor->lengths =
			excludes ? READ_ONCE(summary->names.lengths) & place->walk.names : 0;
		cursor->patterns = classes >> CF_PATTERN_CLASSES & 1;
		cursor->prefixes = classes >> CF_PREFIX_CLASSES & !query->constraints.no_prefixes &
				   (query->object.kind == CF_OBJECT_PATH);
		cursor->lengths_rule = 0;
		cursor->folder = place->node;
		cursor->names_left = place->names_below;
		cursor->step = place->start;
		return;
	}
	if (query->object.kind == CF_OBJECT_HOST) {
		cursor->host_key = 0;
		return;
	}
	cursor->levels[0] = READ_ONCE(summary->levels[0]) & ipv6;
	cursor->levels[1] = READ_ONCE(summary->levels[1]) & ipv6;
	cursor->levels[2] = READ_ONCE(summary->levels[2]) & (ipv6 ^ ~1ULL);
}

/* Sets the key to the next trie node at or above the object. After the last come the names. */
static __always_inline enum next_key next_place(struct cf_cursor *cursor)
{
	const __u32 node = cursor->node;
	const struct cf_rule *edge;

	if (cursor->searched_beneath) {
		set_key(cursor, CF_LEVEL_EXCLUDES_BENEATH, cursor->searched_beneath);
		cursor->searched_beneath = 0;
		return KEY_SET;
	}
	if (!node)
		return cursor->lengths || cursor->prefixes ? KEY_BY_NAME : KEY_NONE_LEFT;
	edge = rule_at(node);
	cursor->node = edge ? edge->key.owner : 0;
	return set_key(cursor, CF_LEVEL_NODE, node);
}

/* Sets the key to the next network that holds the endpoint. */
static __always_inline enum next_key next_network(const struct cf_query *query,
						  struct cf_cursor *cursor)
{
	__u64 *levels = cursor->levels;
	int level, prefix;

	if (levels[0])
		level = take_lowest_bit(&levels[0]);
	else if (levels[1])
		level = 64 + take_lowest_bit(&levels[1]);
	else if (levels[2])
		level = 128 + take_lowest_bit(&levels[2]);
	else
		return KEY_NONE_LEFT;
	prefix = level >= CF_IPV4_LEVEL ? level - CF_IPV4_LEVEL : level;
	cursor->key.level = level;
	cursor->key.place[0] = top_bits(query->object.endpoint.address[0], prefix);
	cursor->key.place[1] = top_bits(query->object.endpoint.address[1], prefix - 64);
	return KEY_SET;
}

static __always_inline enum next_key next_host_key(const struct cf_query *query,
						   struct cf_cursor *cursor)
{
	__u64 index = cursor->host_key++;

	barrier_var(index);
	if (index >= CF_HOST_KEYS || !query->place.host.keys[index])
		return KEY_NONE_LEFT;
	return set_key(cursor, CF_LEVEL_HOST, query->place.host.keys[index]);
}

/* Looks at one more rule, and returns its index if it covers the object.
 *
 * Like every function here that is not static, it is verified once for any arguments, not once for
 * each path that reaches it. That is also why it must check its pointers.
 */
__noinline __u32 advance_cursor(struct cf_query *query, struct cf_cursor *cursor)
{
	const struct cf_rule *rule;
	__u32 index, port;

	if (!query || !cursor)
		return 0;
	index = cursor->rule;
	if (!index) {
		const enum next_key next = is_in_trie(query) ? next_place(cursor)
					   : query->object.kind == CF_OBJECT_HOST
						   ? next_host_key(query, cursor)
						   : next_network(query, cursor);

		cursor->done = next == KEY_NONE_LEFT;
		if (next != KEY_SET)
			return next == KEY_BY_NAME ? NEXT_BY_NAME : 0;
		index = first_in_chain(&cursor->key);
	}
	rule = rule_at(index);
	cursor->rule = rule ? load_acquire(rule->next) : 0;
	if (!rule || !same_key(&rule->key, &cursor->key))
		return 0;
	if (is_in_trie(query))
		return index;
	port = query->object.endpoint.port;
	return port >= rule->first_port && port <= rule->last_port ? index : 0;
}

/* As advance_cursor, with the search by name. That is called from here to save a stack frame, of
 * which a program has only 8.
 */
static __always_inline __u32 next_rule(struct cf_query *query, struct cf_cursor *cursor)
{
	const __u32 index = advance_cursor(query, cursor);

	if (index != NEXT_BY_NAME)
		return index;
	next_by_name(query, cursor);
	return 0;
}

static long collect_match(__u32 step, struct loop *loop)
{
	struct cf_query *query = &loop->tag->query;
	const __u32 index = next_rule(query, &query->rules);
	const struct cf_rule *rule = rule_at(index);

	if (rule)
		query->matches |= rule->excludes ? MATCH_EXCLUDE : MATCH_ALLOW;
	return query->rules.done ? 1 : 0;
}

/* Returns the MATCH_ bits of one owner's rules that cover the object. */
static __always_inline __u32 match_rules(struct cf_tag *tag, enum cf_owner kind, __u32 owner,
					 const struct cf_summary *summary)
{
	struct loop loop = {tag};

	tag->query.matches = 0;
	start_search(&tag->query, &tag->query.rules, kind, owner, summary);
	bpf_loop(MAX_STEPS, collect_match, &loop, 0);
	tag->query.gave_up |= !tag->query.rules.done;
	return tag->query.rules.done ? tag->query.matches : MATCH_FAILED;
}
