/* The keys of the rules that go by the text of a name: exact names and patterns, which exclude at
 * any depth, and prefixes, which allow in one folder.
 */
#pragma once

#include "path/walk.h"

enum next_key {
	KEY_SET,
	KEY_NOT_YET,
	KEY_BY_NAME,
	KEY_NONE_LEFT,
};

static __always_inline enum next_key set_key(struct cf_cursor *cursor, __u16 level, __u64 place)
{
	cursor->key.level = level;
	cursor->key.place[0] = place;
	cursor->key.place[1] = 0;
	return KEY_SET;
}

static __always_inline __u32 first_in_chain(const union cf_key *key)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const struct cf_bucket *bucket;

	bucket = config ? entry_at(&cf_buckets, cf_bucket_of(config, key)) : NULL;
	return bucket ? READ_ONCE(bucket->head) : 0;
}

static __always_inline bool same_key(const union cf_key *a, const union cf_key *b)
{
	return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) |
		 (a->words[2] ^ b->words[2]));
}

/* What to hash of a name: its start, and with it either nothing, its end, or a cf_mac's padding. */
struct text {
	struct cf_cursor *cursor; /* The chunks pass through its key. */
	struct cf_mac *state;
	__u64 name;
	__u32 length;
	__u32 start;
	__u32 end;
	__u32 as_mac;
};

static __always_inline __u32 count_chunks(__u32 bytes)
{
	return (bytes + CF_CHUNK - 1) / CF_CHUNK;
}

static long hash_chunk(__u32 index, struct text *text)
{
	__u64 *chunk = text->cursor->key.place, *hash = &text->state->v[0];
	__u32 from = index * (text->as_mac ? sizeof(__u64) : CF_CHUNK), to = text->start;

	if (!text->as_mac && from >= to) {
		from += text->length - text->end - count_chunks(to) * CF_CHUNK;
		to = text->length;
		hash++;
	}
	read_chunk(chunk, text->name + from, from < to ? to - from : 0);
	if (text->as_mac)
		cf_mac_add(text->state, chunk[0]);
	else
		*hash = cf_mix(cf_mix(*hash, chunk[0]), chunk[1]);
	return 0;
}

/* Leaves the state with RuleTable::MacOfName of the start, or else with RuleTable::HashOfName of
 * the start and of the end as its first two words.
 */
static __always_inline void hash_text(struct text *text)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const __u64 seed = config ? config->hash_seed : 0;

	if (text->as_mac)
		cf_mac_start(text->state, seed);
	else
		text->state->v[0] = text->state->v[1] = seed;
	bpf_loop(text->as_mac ? (text->start + 7) / 8 + CF_MAC_PADDING
			      : count_chunks(text->start) + count_chunks(text->end),
		 hash_chunk, text, 0);
}

/* The next lengths that fit the name, of a pattern or else of a prefix. Returns the level to try.
 */
static __always_inline __u16 next_shape(struct cf_cursor *cursor, struct text *text)
{
	const struct cf_rule *shape = rule_at(cursor->shape);
	const bool is_prefix = !cursor->lengths;

	cursor->shape = shape ? READ_ONCE(shape->next) : 0;
	if (is_prefix)
		set_key(cursor, CF_LEVEL_PREFIX_LENGTH, cursor->folder);
	else
		set_key(cursor, CF_LEVEL_PATTERN_LENGTHS, 0);
	text->length = name_length_of(cursor->name);
	if (!shape || !same_key(&shape->key, &cursor->key) ||
	    shape->first_port + shape->last_port > text->length)
		return 0;
	text->start = shape->first_port;
	text->end = shape->last_port;
	text->as_mac = is_prefix;
	return is_prefix ? CF_LEVEL_PREFIX : CF_LEVEL_PATTERN;
}

/* Climbs one step, and returns a level if the owner might exclude the name there. */
static __always_inline __u16 next_excluded(struct cf_query *query, struct cf_cursor *cursor,
					   struct text *text)
{
	const __u64 passed = step_up(&cursor->step);

	if (passed == STEP_CROSSED)
		return 0;
	if (!is_dentry(passed) || (query->own_name_only && passed != query->place.start.dentry)) {
		cursor->lengths = 0;
		cursor->step = query->place.start;
		return 0;
	}
	text->start = text->length = name_length_of(passed);
	if (!(cursor->lengths >> text->length % 64 & 1))
		return 0;
	cursor->name = passed;
	if (cursor->patterns) {
		set_key(cursor, CF_LEVEL_PATTERN_LENGTHS, 0);
		cursor->shape = first_in_chain(&cursor->key);
	}
	return CF_LEVEL_NAME;
}

/* Climbs the path and the trie together. An edge that leaves part of a name leads to no folder. */
static __always_inline enum next_key next_folder(struct cf_cursor *cursor)
{
	const struct cf_rule *edge = rule_at(cursor->folder);
	__u64 passed;

	if (!cursor->unplaced) {
		if (!edge)
			return KEY_NONE_LEFT;
		cursor->folder = edge->key.owner;
		edge = rule_at(cursor->folder);
		cursor->unplaced = !edge || edge->key.level <= CF_CHUNK;
		return KEY_NOT_YET;
	}
	passed = step_up(&cursor->step);
	if (!is_dentry(passed))
		return passed == STEP_CROSSED ? KEY_NOT_YET : KEY_NONE_LEFT;
	if (!--cursor->unplaced) {
		set_key(cursor, CF_LEVEL_PREFIX_LENGTH, cursor->folder);
		cursor->shape = first_in_chain(&cursor->key);
		cursor->name = passed;
	}
	return KEY_NOT_YET;
}

/* Takes one step, after which the cursor may have a chain to search. */
__noinline int next_by_name(struct cf_query *query, struct cf_cursor *cursor)
{
	struct text text = {};
	__u16 level;

	if (!query || !cursor)
		return 0;
	if (!cursor->shape && !cursor->lengths) {
		cursor->done = next_folder(cursor) == KEY_NONE_LEFT;
		return 0;
	}
	level = cursor->shape ? next_shape(cursor, &text) : next_excluded(query, cursor, &text);
	if (!level)
		return 0;
	text.cursor = cursor;
	text.state = &query->place.hash;
	text.name = name_of(cursor->name);
	hash_text(&text);
	if (level == CF_LEVEL_NAME) {
		set_key(cursor, level, query->place.hash.v[0]);
	} else if (level == CF_LEVEL_PATTERN) {
		set_key(cursor, level, query->place.hash.v[1]);
		cursor->key.place[1] = query->place.hash.v[0];
	} else {
		set_key(cursor, level, cursor->folder);
		cursor->key.place[1] = cf_mac_value(&query->place.hash);
	}
	cursor->rule = first_in_chain(&cursor->key);
	return 0;
}
