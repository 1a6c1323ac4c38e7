/* Records what a learning sandbox was let off, about once for each object. */
#pragma once

#include "records.h"

#define LONGEST_ABSTRACT_NAME 108

__noinline __u64 hash_of_use(struct cf_tag *tag)
{
	const struct cf_object *object;
	struct cf_query *query;
	__u64 *chunk, hash;

	if (!tag)
		return 0;
	query = &tag->query;
	object = &query->object;
	hash = cf_mix(cf_mix(tag->sandbox_id, query->cls), object->kind);
	/* The fingerprint alone would repeat if a freed dentry came back under another name. */
	if (object->kind == CF_OBJECT_PATH)
		return cf_mix(cf_mix(hash, query->place.fingerprint),
			      name_hash_of(query->place.start.dentry));
	if (object->kind != CF_OBJECT_ABSTRACT)
		return cf_mix(cf_mix(cf_mix(hash, object->endpoint.address[0]),
				     object->endpoint.address[1]),
			      (__u64)object->endpoint.ipv6 << 32 | object->endpoint.port);
	chunk = query->rules.key.place;
	for (__u32 done = 0; done < LONGEST_ABSTRACT_NAME && done < query->place.start.mount;
	     done += CF_CHUNK) {
		read_chunk(chunk, query->place.start.dentry + done,
			   query->place.start.mount - done);
		hash = cf_mix(cf_mix(hash, chunk[0]), chunk[1]);
	}
	return hash;
}

static __always_inline void observe_with(struct cf_tag *tag, int (*record)(struct cf_tag *, __u32))
{
	const __u64 hash = hash_of_use(tag);
	__u64 *seen = entry_at(&cf_learned, hash % LEARNED_ENTRIES);
	struct cf_sandbox *sandbox;

	if (!seen || READ_ONCE(*seen) == hash)
		return;
	if (record(tag, 0)) {
		*seen = hash;
		return;
	}
	sandbox = sandbox_of(tag);
	if (sandbox)
		__sync_fetch_and_add(&sandbox->unobserved, 1);
}

/* Both return 0, as the verdict. */
__noinline int observe(struct cf_tag *tag)
{
	if (tag)
		observe_with(tag, write_record);
	return 0;
}

__noinline int observe_place(struct cf_tag *tag)
{
	if (tag)
		observe_with(tag, write_record_with_text);
	return 0;
}
