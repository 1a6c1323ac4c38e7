/* Records what a learning sandbox used without a capability, about once for each object. */
#pragma once

#include "report/records.h"

static __always_inline void record_use_with(struct cf_tag *tag,
					    int (*record)(struct cf_tag *, __u32))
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
__noinline int record_use(struct cf_tag *tag)
{
	if (tag)
		record_use_with(tag, write_record);
	return 0;
}

__noinline int record_use_of_place(struct cf_tag *tag)
{
	if (tag)
		record_use_with(tag, write_record_with_text);
	return 0;
}
