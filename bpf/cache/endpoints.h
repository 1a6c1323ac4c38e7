/* The endpoints that a task was last allowed. */
#pragma once

#include "cache/validity.h"

static __always_inline bool same_endpoint(const struct cf_endpoint *a, const struct cf_endpoint *b)
{
	return a->address[0] == b->address[0] && a->address[1] == b->address[1] &&
	       a->ipv6 == b->ipv6 && a->port == b->port;
}

static __always_inline bool recall_endpoint(struct cf_tag *tag, enum cf_class cls)
{
	if (!terms_hold(tag))
		return false;
	for (int i = 0; i < REMEMBERED_ENDPOINTS; i++) {
		const struct cf_known_endpoint *known = &tag->memory.endpoints[i];

		if (known->classes & WANT(cls) &&
		    same_endpoint(&known->endpoint, &tag->query.object.endpoint))
			return true;
	}
	return false;
}

static __always_inline void remember_endpoint(struct cf_tag *tag)
{
	struct cf_memory *memory = &tag->memory;

	if (adopt_terms(tag))
		memory->endpoints[memory->next_endpoint++ % REMEMBERED_ENDPOINTS] =
			(struct cf_known_endpoint){tag->query.object.endpoint,
						   WANT(tag->query.cls)};
}
