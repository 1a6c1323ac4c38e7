/* Hashes a name, or its start and end, as the daemon does for the rules on names. */
#pragma once

#include "path/walk.h"

/* What to hash of a name: `start` bytes from its start, and `end` bytes from its end. */
struct text {
	struct cf_cursor *cursor; /* Its key serves as the buffer. */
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

/* With `as_mac`, leaves RuleTable::MacOfName of the start in the state. Otherwise the state's first
 * two words are RuleTable::HashOfName of the start and of the end.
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
