/* Caches the last few open files and network endpoints that a task was allowed to use. */
#pragma once

#include "cache/validity.h"
#include "state/file_hints.h"

static __always_inline bool cache_has_file(const struct cf_verdict_cache *cache, __u64 file,
					   __u64 life, __u32 classes)
{
	for (int i = 0; i < CACHED_FILES; i++) {
		const struct cf_cached_file *known = &cache->files[i];

		if (known->file == file && known->life == life && !(classes & ~known->classes))
			return true;
	}
	return false;
}

static __always_inline void cache_store_file(struct cf_verdict_cache *cache, __u64 file,
					     __u32 classes)
{
	struct cf_file_hint *hint = hint_for(file);

	if (hint)
		cache->files[cache->next_file++ % CACHED_FILES] =
			(struct cf_cached_file){file, file_generation(hint), classes};
}

static __always_inline bool cache_lookup_file(struct cf_tag *tag, const struct file *file,
					      __u32 classes)
{
	const __u64 address = number_of(tag, file);
	const struct cf_file_hint *hint = hint_for(address);

	return hint && cache_has_file(&tag->cache, address, load_acquire(hint->life), classes) &&
	       cache_validate_paths(tag);
}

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
