/* Decides on an object that is not a path, and turns the result into a hook's return value. */
#pragma once

#include "cache/recent.h"
#include "decide/decision.h"
#include "decide/free_endpoints.h"
#include "report/deny.h"
#include "report/learning.h"

/* A call that can block leaves in the tag what it was allowed to use, so that the daemon can
 * interrupt it if that is revoked. Its hook starts with begin_use, and ends with end_use or
 * end_file_use.
 */
static __always_inline void begin_use(struct cf_tag *tag)
{
	store_before_loads(tag->used_classes, UNDECIDED);
	tag->used_file = 0;
}

static __always_inline void note_use_of_class(struct cf_tag *tag, enum cf_class cls)
{
	tag->used_classes = (tag->used_classes & UNDECIDED) | CLASS_BIT(cls);
}

static __always_inline int end_use(struct cf_tag *tag, int verdict)
{
	store_release(tag->used_classes, verdict ? 0 : tag->used_classes & ~UNDECIDED);
	return verdict;
}

static __always_inline int end_file_use(struct cf_tag *tag, const struct file *file, __u32 classes,
					int verdict)
{
	*(const void *volatile *)&tag->used_file = file;
	store_release(tag->used_classes, classes);
	return verdict;
}

/* Returns 0 or a negative errno. Not for a path or an abstract name. */
__noinline int require(struct cf_tag *tag, enum cf_class cls)
{
	bool is_endpoint;

	if (!tag)
		return -EPERM;
	is_endpoint = tag->query.object.kind == CF_OBJECT_ENDPOINT;
	note_use_of_class(tag, cls);
	if (is_endpoint && (cache_lookup_endpoint(tag, cls) || is_free_endpoint(tag, cls)))
		return 0;
	set_subject(tag, tag->handle);
	if (decide(tag, cls) != CF_ALLOWED)
		return deny(tag, cf_errno_for(tag->query.reason));
	if (is_endpoint)
		cache_store_endpoint(tag);
	return tag->query.waived ? record_use(tag) : 0;
}
