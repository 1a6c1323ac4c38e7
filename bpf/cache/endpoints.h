/* Caches the last few network endpoints that a task was allowed to use. */
#pragma once

#include "cache/validity.h"

static __always_inline bool same_endpoint(const struct cf_endpoint *a, const struct cf_endpoint *b)
{
	return a->address[0] == b->address[0] && a->address[1] == b->address[1] &&
	       a->ipv6 == b->ipv6 && a->port == b->port;
}

static __always_inline bool cache_lookup_endpoint(struct cf_tag *tag, enum cf_class cls)
{
	if (!cache_validate(tag))
		return false;
	for (int i = 0; i < CACHED_ENDPOINTS; i++) {
		const struct cf_cached_endpoint *known = &tag->cache.endpoints[i];

		if (known->classes & CLASS_BIT(cls) &&
		    same_endpoint(&known->endpoint, &tag->query.object.endpoint))
			return true;
	}
	return false;
}

static __always_inline void cache_store_endpoint(struct cf_tag *tag)
{
	struct cf_verdict_cache *cache = &tag->cache;

	if (cache_accept_verdict(tag))
		cache->endpoints[cache->next_endpoint++ % CACHED_ENDPOINTS] =
			(struct cf_cached_endpoint){tag->query.object.endpoint,
						    CLASS_BIT(tag->query.cls)};
}
