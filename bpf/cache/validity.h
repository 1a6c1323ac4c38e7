/* Decides whether a task's cached verdicts still hold, and empties the cache if not. Denials are
 * never cached. docs/internals/caches.md explains why a cached verdict is always the current one.
 */
#pragma once

#include "path/move_counts.h"
#include "state/bindings.h"

/* The kernel's rename and mount counts have 32 bits, so cached paths are dropped every 2^ERA_BITS
 * ticks. No host renames or mounts 2^31 times in that while.
 */
#define ERA_BITS 10

/* The loader sets this to a random number, and relies on it being alone in .data. */
__u64 load_stamp = 1;

static __always_inline void cache_clear_paths(struct cf_verdict_cache *cache)
{
	for (int i = 0; i < CACHED_FILES; i++)
		cache->files[i].file = 0;
	for (int i = 0; i < CACHED_TREES; i++)
		cache->trees[i].mount = 0;
	cache->excluded = (struct cf_names){};
}

/* Returns whether the cache still holds: no commit has touched the sandbox and nothing has expired
 * since it was filled. If not, it empties the cache. It also does so after the task has moved to
 * another sandbox, and under newly loaded hooks, which may lay the cache out differently.
 */
static __always_inline bool cache_validate(struct cf_tag *tag)
{
	const struct cf_sandbox *sandbox = sandbox_of(tag);
	const __u64 changed = sandbox ? load_acquire(sandbox->changed) : CF_NEVER;
	const __u64 stamp = tag->handle ^ load_stamp;
	struct cf_verdict_cache *cache = &tag->cache;

	if (cache->changed == changed && cache->stamp == stamp && !has_passed(cache->until))
		return true;
	cache_clear_paths(cache);
	for (int i = 0; i < CACHED_ENDPOINTS; i++)
		cache->endpoints[i].classes = 0;
	cache->changed = changed;
	cache->stamp = stamp;
	cache->until = CF_NEVER;
	return false;
}

/* As cache_validate, and also checks that no path on the host has moved or become private. */
static __always_inline bool cache_validate_paths(struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_verdict_cache *cache = &tag->cache;
	__u64 moves, era;
	bool same;

	if (!config)
		return false;
	moves = count_moves(config);
	era = load_acquire(config->generation) + (bpf_jiffies64() >> ERA_BITS);
	same = cache_validate(tag);
	if (cache->moves == moves && cache->era == era)
		return same && !(moves & MOVING);
	cache_clear_paths(cache);
	cache->moves = moves;
	cache->era = era;
	return false;
}

/* Call this after cache_validate and a decision that allowed something. It returns whether that may
 * be cached, which it may not while a commit to the sandbox is staged. If so, it brings the cache's
 * expiry forward to the verdict's.
 */
static __always_inline bool cache_accept_verdict(struct cf_tag *tag)
{
	const struct cf_query *query = &tag->query;
	const struct cf_capability *capability = entry_at(&cf_capabilities, query->capability_slot);
	const struct cf_class_terms *terms = terms_of(tag, entry_at(&cf_bindings, query->binding));
	struct cf_verdict_cache *cache = &tag->cache;

	if (query->waived || cache->changed > query->fence || !capability || !terms)
		return false;
	if (capability->expires < cache->until)
		cache->until = capability->expires;
	if (end_of_prerequisites(query, terms) < cache->until)
		cache->until = end_of_prerequisites(query, terms);
	if (query->leased && query->lease < cache->until)
		cache->until = query->lease;
	return true;
}
