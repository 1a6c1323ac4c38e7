/* Finds the rules of one owner that cover the object of a query. */
#pragma once

#include "state.h"

/* The most that bpf_loop allows. A search that needs more is refused with `limit`. */
#define MAX_STEPS (1 << 23)

#define MATCH_ALLOW 1
#define MATCH_EXCLUDE 2
#define MATCH_FAILED 4

/* bpf_loop passes its callback only a pointer to the stack. */
struct loop {
	struct cf_tag *tag;
};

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

static __always_inline void start_search(const struct cf_query *query, struct cf_cursor *cursor,
					 enum cf_owner kind, __u32 owner,
					 const struct cf_summary *summary)
{
	const __u64 ipv6 = query->object.endpoint.ipv6 ? ~0ULL : 0;

	cursor->key.owner = owner;
	cursor->key.owner_kind = kind;
	cursor->key.cls = query->cls;
	cursor->untried.levels[0] = READ_ONCE(summary->levels[0]) & ipv6;
	cursor->untried.levels[1] = READ_ONCE(summary->levels[1]) & ipv6;
	cursor->untried.levels[2] = READ_ONCE(summary->levels[2]) & (ipv6 ^ ~1ULL);
	cursor->rule = 0;
	cursor->done = false;
}

/* Sets the key to the next network that holds the endpoint. */
static __always_inline bool next_network(const struct cf_query *query, struct cf_cursor *cursor)
{
	__u64 *levels = cursor->untried.levels;
	int level, prefix;

	if (levels[0])
		level = take_lowest_bit(&levels[0]);
	else if (levels[1])
		level = 64 + take_lowest_bit(&levels[1]);
	else if (levels[2])
		level = 128 + take_lowest_bit(&levels[2]);
	else
		return false;
	prefix = level >= CF_IPV4_LEVEL ? level - CF_IPV4_LEVEL : level;
	cursor->key.level = level;
	cursor->key.place[0] = top_bits(query->object.endpoint.address[0], prefix);
	cursor->key.place[1] = top_bits(query->object.endpoint.address[1], prefix - 64);
	return true;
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

/* Looks at one more entry, and returns its index if it covers the object.
 *
 * Like every function here that is not static, it is verified once for any arguments, not once
 * for each path that reaches it. That is also why it must check its pointers.
 */
__noinline __u32 advance(struct cf_query *query, struct cf_cursor *cursor)
{
	const struct cf_rule *rule;
	__u32 index, port;

	if (!query || !cursor)
		return 0;
	index = cursor->rule;
	if (!index) {
		cursor->done = !next_network(query, cursor);
		if (cursor->done)
			return 0;
		index = first_in_chain(&cursor->key);
	}
	rule = index ? entry_at(&cf_rules, index) : NULL;
	cursor->rule = rule ? READ_ONCE(rule->next) : 0;
	if (!rule || !same_key(&rule->key, &cursor->key))
		return 0;
	port = query->object.endpoint.port;
	return port >= rule->first_port && port <= rule->last_port ? index : 0;
}

static long collect_match(__u32 step, struct loop *loop)
{
	struct cf_query *query = &loop->tag->query;
	const __u32 index = advance(query, &query->rules);
	const struct cf_rule *rule = index ? entry_at(&cf_rules, index) : NULL;

	if (rule)
		query->matches |= rule->excludes ? MATCH_EXCLUDE : MATCH_ALLOW;
	return query->rules.done ? 1 : 0;
}

/* Which kinds of rule cover the object, among those of a ceiling or a capability. */
__noinline __u32 match_rules(struct cf_tag *tag, enum cf_owner kind, __u32 owner,
			     const struct cf_summary *summary)
{
	struct loop loop = {tag};

	if (!tag || !summary)
		return MATCH_FAILED;
	tag->query.matches = 0;
	start_search(&tag->query, &tag->query.rules, kind, owner, summary);
	bpf_loop(MAX_STEPS, collect_match, &loop, 0);
	return tag->query.rules.done ? tag->query.matches : MATCH_FAILED;
}
