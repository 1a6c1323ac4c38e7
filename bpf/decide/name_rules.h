/* Produces the look-up keys for rules that go by the text of a name: exact names and patterns,
 * which exclude at any depth, and prefixes, which allow within one folder.
 */
#pragma once

#include "path/name_hash.h"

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

/* Tries the next rule that gives the lengths of a pattern or a prefix. If those fit the name,
 * returns the level of the key to look up, and otherwise 0.
 */
static __always_inline __u16 next_lengths(struct cf_cursor *cursor, struct text *text)
{
	const struct cf_rule *rule = rule_at(cursor->lengths_rule);
	const bool is_prefix = !cursor->lengths;

	cursor->lengths_rule = rule ? load_acquire(rule->next) : 0;
	if (is_prefix)
		set_key(cursor, CF_LEVEL_PREFIX_LENGTH, cursor->folder);
	else
		set_key(cursor, CF_LEVEL_PATTERN_LENGTHS, 0);
	text->length = name_length_of(cursor->name);
	if (!rule || !same_key(&rule->key, &cursor->key) ||
	    rule->first_port + rule->last_port > text->length)
		return 0;
	text->start = rule->first_port;
	text->end = rule->last_port;
	text->as_mac = is_prefix;
	return is_prefix ? CF_LEVEL_PREFIX : CF_LEVEL_PATTERN;
}

/* Steps up the path, and returns CF_LEVEL_NAME if the owner might exclude the name that it passed.
 */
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
		cursor->lengths_rule = first_in_chain(&cursor->key);
	}
	return CF_LEVEL_NAME;
}

/* Steps up the path and the trie together, to find each folder that may hold a prefix rule. A node
 * in the middle of a long name is not a folder.
 */
static __always_inline enum next_key next_folder(struct cf_cursor *cursor)
{
	const struct cf_rule *edge = rule_at(cursor->folder);
	__u64 passed;

	if (!cursor->names_left) {
		if (!edge)
			return KEY_NONE_LEFT;
		cursor->folder = edge->key.owner;
		edge = rule_at(cursor->folder);
		cursor->names_left = !edge || edge->key.level <= CF_CHUNK;
		return KEY_NOT_YET;
	}
	passed = step_up(&cursor->step);
	if (!is_dentry(passed))
		return passed == STEP_CROSSED ? KEY_NOT_YET : KEY_NONE_LEFT;
	if (!--cursor->names_left) {
		set_key(cursor, CF_LEVEL_PREFIX_LENGTH, cursor->folder);
		cursor->lengths_rule = first_in_chain(&cursor->key);
		cursor->name = passed;
	}
	return KEY_NOT_YET;
}

/* Takes one step of the search by name, after which the cursor may have a hash chain to follow. */
__noinline int next_by_name(struct cf_query *query, struct cf_cursor *cursor)
{
	struct text text = {};
	__u16 level;

	if (!query || !cursor)
		return 0;
	if (!cursor->lengths_rule && !cursor->lengths) {
		cursor->done = next_folder(cursor) == KEY_NONE_LEFT;
		return 0;
	}
	level = cursor->lengths_rule ? next_lengths(cursor, &text)
				     : next_excluded(query, cursor, &text);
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
