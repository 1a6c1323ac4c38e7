/* Writes a tag's query to the ring as a record, with the text of its path if it has one. */
#pragma once

#include "report/rate_limits.h"
#include "report/repeats.h"

#define SHORT_TEXT 128
#define LONG_TEXT 4096

/* The verifier wants room for the longest name after the last place where one may start. */
#define TEXT_SLACK (NAME_MAX + 1)

struct writer {
	struct cf_tag *tag;
	char *text;
	__u64 room;
};

static long write_name(__u32 index, struct writer *writer)
{
	struct cf_query *query = &writer->tag->query;
	const __u64 passed = step_up(&query->rules.step);
	__u64 used, length;

	if (passed == STEP_CROSSED)
		return 0;
	if (!is_dentry(passed)) {
		query->object.numbers[1] =
			passed == STEP_TOP &&
					is_known_namespace(writer->tag, query->rules.step.mount)
				? CF_PATH_WHOLE
				: CF_PATH_UNREACHABLE;
		return 1;
	}
	length = name_length_of(passed) & NAME_MAX;
	used = query->object.numbers[0];
	barrier_var(used);
	if (used >= writer->room)
		return 1;
	bpf_probe_read_kernel(writer->text + used, length, (const void *)name_of(passed));
	writer->text[used + length] = '/';
	query->object.numbers[0] = used + length + 1;
	return 0;
}

static __always_inline void write_text(struct cf_tag *tag, char *text, __u64 room)
{
	struct cf_query *query = &tag->query;
	struct writer writer = {tag, text, room};
	const __u64 abstract_length = query->place.start.mount & NAME_MAX;

	if (query->object.kind == CF_OBJECT_ABSTRACT) {
		query->object.numbers[0] = abstract_length;
		bpf_probe_read_kernel(text, abstract_length,
				      (const void *)query->place.start.dentry);
		return;
	}
	query->object.numbers[0] = 0;
	query->object.numbers[1] = CF_PATH_CUT_SHORT;
	query->rules.step = query->place.start;
	bpf_loop(MAX_WALK_STEPS, write_name, &writer, 0);
}

static __always_inline bool submit(struct cf_tag *tag, __u32 error, const __u64 room)
{
	const struct task_struct *task = task_of_record(tag);
	const __u64 bytes = sizeof(struct cf_denial) + (room ? room + TEXT_SLACK : 0);
	const __u64 hash = hash_of_denial(tag, error);
	struct cf_denial *record;

	if (error && count_if_repeat(hash))
		return true;
	if (!may_record(tag, bytes + sizeof(__u64), error))
		return false;
	record = bpf_ringbuf_reserve(&cf_denials, bytes + sizeof(__u64), 0);
	if (!record)
		return false;
	*(__u64 *)((char *)record + bytes) = error ? count_recorded(hash, tag->sandbox_id) : 0;
	if (room)
		write_text(tag, (char *)(record + 1), room);
	record->time = bpf_ktime_get_boot_ns();
	record->fence = tag->query.fence;
	record->sandbox_id = tag->sandbox_id;
	record->epoch = tag->query.epoch;
	record->capability = error == EACCES ? tag->query.capability : 0;
	record->pid = BPF_CORE_READ(task, tgid);
	record->error = error;
	record->reason = tag->query.reason;
	record->cls = tag->query.cls;
	record->object = tag->query.object;
	BPF_CORE_READ_INTO(&record->comm, task, comm);
	bpf_ringbuf_submit(record, 0);
	return true;
}

/* Both return whether the record was written, or counted as a repeat. */
__noinline int write_record(struct cf_tag *tag, __u32 error)
{
	return tag && submit(tag, error, 0);
}

__noinline int write_record_with_text(struct cf_tag *tag, __u32 error)
{
	if (!tag)
		return false;
	if (tag->query.object.kind == CF_OBJECT_PATH &&
	    (walk_to_root(tag, 0) == STEP_RENAMING || tag->query.place.walk.bytes > SHORT_TEXT))
		return submit(tag, error, LONG_TEXT);
	return submit(tag, error, SHORT_TEXT);
}
