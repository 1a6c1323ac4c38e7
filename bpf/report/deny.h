/* Counts a denial, records it, and returns its errno, which never depends on the record. */
#pragma once

#include "path/mounts.h"
#include "report/records.h"
#include "state/bindings.h"

static __always_inline void count_loss(struct cf_sandbox *sandbox)
{
	struct cf_config *config = entry_at(&cf_config, 0);

	__sync_fetch_and_add(&sandbox->lost, 1);
	if (config)
		__sync_fetch_and_add(&config->lost, 1);
}

/* Counts denials of the start-up probe. It is not pinned, so an earlier daemon's hooks can't pass
 * the probe on behalf of these. The kernel runs the program that was attached last first.
 */
__u64 probe_denials;

/* Every denial is counted, and then either recorded or counted as lost. */
static __always_inline int deny_with(struct cf_tag *tag, __u32 error,
				     int (*record)(struct cf_tag *, __u32))
{
	struct cf_sandbox *sandbox = sandbox_of(tag);

	if (sandbox)
		__sync_fetch_and_add(&sandbox->denied, 1);
	if (tag->slot == CF_PROBE_SLOT)
		probe_denials++;
	else if (!record(tag, error) && sandbox)
		count_loss(sandbox);
	return -error;
}

__noinline int deny(struct cf_tag *tag, __u32 error)
{
	return tag ? deny_with(tag, error, write_record) : -EPERM;
}

/* Denies a path or an abstract name, for the reason that the query holds. */
__noinline int deny_place(struct cf_tag *tag)
{
	return tag ? deny_with(tag, cf_errno_for(tag->query.reason), write_record_with_text)
		   : -EPERM;
}

/* Refuses the query's object, whatever the sandbox holds. */
static __always_inline int refuse_with_errno(struct cf_tag *tag, enum cf_reason reason, __u32 error)
{
	open_query(tag);
	tag->query.cls = CF_NO_CLASS;
	tag->query.reason = reason;
	return deny(tag, error);
}

static __always_inline int refuse_object(struct cf_tag *tag, enum cf_reason reason)
{
	return refuse_with_errno(tag, reason, cf_errno_for(reason));
}

static __always_inline int refuse(struct cf_tag *tag, enum cf_object_kind kind, __u32 first,
				  __u32 second)
{
	set_object(tag, kind, first, second, 0);
	return refuse_object(tag, CF_ISOLATION);
}

/* Refuses the query's path, whatever the sandbox holds. */
static __always_inline int refuse_place(struct cf_tag *tag, enum cf_class cls,
					enum cf_reason reason)
{
	if (tag->query.object.kind == CF_OBJECT_PATH)
		use_outer_mount(tag);
	tag->query.cls = cls;
	tag->query.reason = reason;
	return deny_place(tag);
}
