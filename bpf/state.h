/* The maps. The loader sets the sizes that depend on the daemon's limits. */
#pragma once

#include "kernel_types.h"

#include <capfence/maps.h>

/* A position in the search for the rules of one owner that cover the object. */
struct cf_cursor {
	union cf_key key;
	struct cf_summary untried;
	__u32 rule;
	__u32 done;
};

/* One question and its answer so far. */
struct cf_query {
	struct cf_object object;
	enum cf_class cls;
	enum cf_reason reason;
	__u64 fence;
	__u64 epoch;
	__u64 capability;
	__u64 position; /* Of a loop. On the stack, the verifier would follow each of its values. */
	__u32 binding;
	__u32 matches;
	struct cf_cursor grants;
	struct cf_cursor rules;
};

/* Only its own task touches a tag, so it also serves as working memory: hooks can be preempted,
 * which rules out per-CPU space, and the stack is too small.
 */
struct cf_tag {
	__u64 sandbox_id;
	__u64 epoch;
	__u64 slot;
	__u64 batch; /* The msghdr of a sendmmsg that has entries to come. */
	struct cf_query query;
};

/* What the kernel does not remember about an IP socket. */
struct cf_socket_note {
	struct cf_endpoint endpoint; /* Accepted: the listener's. Otherwise the last one sent to. */
	__u64 exempt_sandbox;	     /* Accepted from a listener that this one was handed. */
	__u32 accepted;
	__u32 sent;
};

#define CF_TABLE(name, value_type)                                                                 \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);                                                  \
		__uint(map_flags, BPF_F_MMAPABLE);                                                 \
		__uint(max_entries, 1);                                                            \
		__type(key, __u32);                                                                \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

#define CF_HASH(name, key_type, value_type)                                                        \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_HASH);                                                   \
		__uint(map_flags, BPF_F_NO_PREALLOC);                                              \
		__uint(max_entries, 1);                                                            \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

CF_TABLE(cf_fence, struct cf_fence);
CF_TABLE(cf_config, struct cf_config);
CF_TABLE(cf_sandboxes, struct cf_sandbox);
CF_TABLE(cf_bindings, struct cf_binding);
CF_TABLE(cf_ceilings, struct cf_ceiling);
CF_TABLE(cf_capabilities, struct cf_capability);
CF_TABLE(cf_buckets, struct cf_bucket);
CF_TABLE(cf_rules, struct cf_rule);

/* By address of the task. Task storage would fail open: on 6.1 a look-up returns nothing when
 * another task was preempted inside one on the same CPU.
 */
CF_HASH(cf_tags, __u64, struct cf_tag);

/* By address of the open file: a serial number, which tells it from later files there. */
CF_HASH(cf_open_files, __u64, __u64);
CF_HASH(cf_handed_over, struct cf_handover, __u64);

struct {
	__uint(type, BPF_MAP_TYPE_INODE_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct cf_socket_note);
} cf_socket_notes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} cf_denials SEC(".maps");

static __always_inline void *entry_at(void *table, __u32 index)
{
	return bpf_map_lookup_elem(table, &index);
}

static __always_inline struct cf_tag *tag_of(__u64 task)
{
	return bpf_map_lookup_elem(&cf_tags, &task);
}

static __always_inline struct cf_tag *current_tag(void)
{
	return tag_of(bpf_get_current_task());
}

static __always_inline struct cf_sandbox *sandbox_of(const struct cf_tag *tag)
{
	struct cf_sandbox *sandbox = entry_at(&cf_sandboxes, tag->slot);

	return sandbox && READ_ONCE(sandbox->id) == tag->sandbox_id ? sandbox : NULL;
}

/* A kernel pointer as a plain number, which is all that a non-static function can be given. */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 number = 0;

	bpf_probe_read_kernel(&number, sizeof(number), &pointer);
	return number;
}
