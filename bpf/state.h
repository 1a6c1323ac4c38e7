/* The maps. The loader sets the sizes that depend on the daemon's limits. */
#pragma once

#include "peek.h"

#include <capfence/maps.h>

/* A position on the way from a file up to the root. These are addresses, read with care. */
struct cf_step {
	__u64 mount;
	__u64 dentry;
};

/* A position in the search for the rules of one owner that cover the object. */
struct cf_cursor {
	union cf_key key;
	struct cf_summary untried;
	struct cf_step step;
	__u32 node;
	__u32 shield;
	__u32 rule;
	__u32 done;
};

#define TRAIL_LENGTH 16

/* What one climb from a file to the root has seen. */
struct cf_climb {
	struct cf_step step;
	__u64 fingerprint;
	__u64 names; /* As cf_names.lengths. */
	__u32 depth;
	__u32 bytes;
	__u32 end;
	__u32 is_private;
	__u32 folded; /* How many names are beneath the highest directory that ignores case. */
	__u32 unused;
};

enum cf_ownership {
	UNOWNED,
	OURS,
	THEIRS,
};

/* A path or an abstract name, and where it leads in the trie. */
struct cf_place {
	struct cf_step start;
	enum cf_ownership ownership; /* Of a file in /dev/shm. */
	__u32 located;
	__u64 fingerprint;
	__u64 moves; /* On the whole host, before the climb. */
	__u64 name;  /* What is left of the name that the descent is at, */
	__u32 name_length;
	__u32 edge;	    /* and the node that its earlier chunks led to. */
	__u32 node;	    /* The deepest on the path, */
	__u32 beyond;	    /* and how many names follow it. */
	__u32 trail_end;    /* The trail holds the last dentries below this height. */
	__u32 folding_node; /* The highest directory that ignores case, if the trie has it. */
	struct cf_climb climb;
	__u64 trail[TRAIL_LENGTH];
};

/* Narrows the capabilities that count. All zero for an ordinary question. */
struct cf_demands {
	__u8 whole_tree;    /* Nothing beneath the object may be excluded either. */
	__u8 by_name;	    /* The scope must be the object itself. */
	__u8 changes_entry; /* The question is about the directory entry or inode, not the data. */
	__u8 undelegated;   /* The operator must have minted it. */
	__u8 no_names;	    /* It may exclude no names, */
	__u32 other_names;  /* or not the names with this hash. */
};

/* One question and its answer so far. */
struct cf_query {
	struct cf_object object;
	enum cf_class cls;
	enum cf_reason reason;
	__u64 subject; /* The handle of the sandbox that it is about. */
	__u64 fence;
	__u64 lease;
	__u64 epoch;
	__u64 capability;
	__u32 capability_slot;
	__u32 capability_names;
	__u64 position; /* Of a loop. On the stack, the verifier would follow each of its values. */
	__u32 binding;
	__u16 matches;
	__u8 hidden; /* An exception or a deny rule stands in the way. */
	__u8 waived; /* It is allowed only because the sandbox is learning. */
	struct cf_demands demands;
	__u16 gave_up; /* On any question since the fence was read. */
	__u16 leased;  /* The capability needs the lease. */
	struct cf_cursor grants;
	struct cf_cursor rules;
	struct cf_place place;
};

#define WANT(cls) (1U << (cls))

#define REMEMBERED_FILES 4
#define REMEMBERED_TREES 6
#define REMEMBERED_ENDPOINTS 2
#define TREE_WORDS 12
#define TRACE_LENGTH 32

/* In these, `classes` is a sum of WANT(). */
struct cf_known_file {
	__u64 file;
	__u64 life;
	__u64 classes;
};

struct cf_known_endpoint {
	struct cf_endpoint endpoint;
	__u64 classes;
};

struct cf_known_tree {
	__u64 mount;
	__u32 classes;
	__u32 depth; /* Of its top, beneath the mount's root. */
	__u64 text[TREE_WORDS];
};

/* The names between a file and the root of its mount, from the file's own upwards. */
struct cf_trace {
	__u64 names[TRACE_LENGTH];
	__u8 lengths[TRACE_LENGTH];
	__u64 mount;
	__u32 suspects; /* A bit for each name that might be excluded. */
	__u32 depth;
	__u32 spelt;
	__u32 offset;
};

struct cf_memory {
	/* All of it holds while these do, */
	__u64 handle;
	__u64 changed;
	__u64 until;
	/* and the files and trees while these do too. */
	__u64 moves;
	__u64 era;
	struct cf_names excluded; /* Beneath any of the trees. */
	__u16 next_file;
	__u16 next_tree;
	__u32 next_endpoint;
	struct cf_known_file files[REMEMBERED_FILES];
	struct cf_known_endpoint endpoints[REMEMBERED_ENDPOINTS];
	struct cf_known_tree trees[REMEMBERED_TREES];
	struct cf_trace trace;
};

/* A task that is waking is enforced, but may still share its memory with a dormant one. */
enum cf_dormancy : __u32 {
	AWAKE,
	DORMANT,
	WAKING,
};

/* The program whose execution wakes a dormant task. A jailer runs a copy, which keeps the name. */
struct cf_awaited {
	struct cf_inode_id inode;
	__u64 name[2];
};

/* Only its own task changes a tag, so it also serves as working memory: hooks can be preempted,
 * which rules out per-CPU space, and the stack is too small.
 */
struct cf_tag {
	__u64 sandbox_id;
	__u64 epoch;
	__u64 slot;
	__u64 handle; /* Other tasks read this and not the above, so they never see half a move. */
	__u64 batch;  /* The msghdr of a sendmmsg that has entries to come. */
	__u32 connecting; /* Tells a datagram socket's connect from its sends, in their one hook. */
	enum cf_dormancy dormancy;
	union {
		struct cf_step ends[2]; /* Of a rename or a link. */
		__u64 socket;		/* Whose endpoint the query is about. */
		struct cf_awaited awaited;
	};
	enum cf_ownership end_ownership[2];
	__u64 pointer;
	struct cf_memory memory;
	struct cf_query query;
};
_Static_assert(sizeof(struct cf_tag) <= 2048 - 64, "with its hash element, a tag fits 2 KiB");

/* What the kernel does not remember about a socket, or about a file in /dev/shm. */
struct cf_note {
	struct cf_endpoint endpoint; /* Accepted: the listener's. Otherwise the last one sent to. */
	__u64 owner;		     /* The handle of the sandbox that made it. */
	__u64 exempt_sandbox;	     /* Its traffic needs no capability of this one. */
	__u64 connected_by;	     /* The sandbox that connected a Unix socket, */
	__u64 capability;	     /* and what let it. */
	__u32 capability_slot;
	__u8 accepted;
	__u8 sent;
	__u8 leased; /* That capability needs the lease. */
	__u8 speaks; /* To the daemon or the broker, for exempt_sandbox, so no other may use it. */
	__u64 steering; /* enum steering */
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

/* Without it, the BTF would have only the name of this type. */
const struct cf_rule blank_rule = {};

/* The daemon adds pages as it needs them, and never takes one away. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, 1);
	__type(key, __u32);
	__array(
		values, struct {
			__uint(type, BPF_MAP_TYPE_ARRAY);
			__uint(map_flags, BPF_F_MMAPABLE);
			__uint(max_entries, CF_PAGE_RULES);
			__type(key, __u32);
			__type(value, struct cf_rule);
		});
} cf_rules SEC(".maps");

/* By address of the task. Task storage would fail open: on 6.1 a look-up returns nothing when
 * another task was preempted inside one on the same CPU.
 */
CF_HASH(cf_tags, __u64, struct cf_tag);

/* By address of the open file: a serial number, which tells it from later files there. */
CF_HASH(cf_open_files, __u64, __u64);
CF_HASH(cf_handed_over, struct cf_handover, __u64);

/* The handle of the sandbox that made each pty master, reopened standard stream and System V
 * object, by its address. A sandbox can fill this map, so no launch depends on it.
 */
CF_HASH(cf_owners, __u64, __u64);

CF_HASH(cf_guarded, struct cf_inode_id, enum cf_guard);

struct {
	__uint(type, BPF_MAP_TYPE_INODE_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct cf_note);
} cf_notes SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct cf_caller);
} cf_callers SEC(".maps");

/* The daemon takes each entry as it accepts the connection. One that is pushed out is refused. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, __u64);
	__type(value, struct cf_caller);
} cf_proxied SEC(".maps");

/* Hashes of what learning sandboxes were seen to use. One that is overwritten is recorded again. */
#define LEARNED_ENTRIES 16384
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, LEARNED_ENTRIES);
	__type(key, __u32);
	__type(value, __u64);
} cf_learned SEC(".maps");

struct cf_watch {
	__u64 life;   /* Odd while a task may remember an open file here. It only rises. */
	__u64 listed; /* At least how many keys of cf_open_files and cf_owners lead here. */
};

#define WATCH_BITS 15
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1 << WATCH_BITS);
	__type(key, __u32);
	__type(value, struct cf_watch);
} cf_watches SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} cf_denials SEC(".maps");

static __always_inline void *entry_at(void *table, __u32 index)
{
	return bpf_map_lookup_elem(table, &index);
}

/* Null for 0 and for the roots of the trie. */
static __always_inline const struct cf_rule *rule_at(__u32 index)
{
	void *page = index ? entry_at(&cf_rules, index / CF_PAGE_RULES) : NULL;

	return page ? entry_at(page, index % CF_PAGE_RULES) : NULL;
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

static __always_inline __u32 slot_of(__u64 handle)
{
	return handle & ((1 << CF_SLOT_BITS) - 1);
}

static __always_inline struct cf_sandbox *sandbox_behind(__u64 handle)
{
	struct cf_sandbox *sandbox = entry_at(&cf_sandboxes, slot_of(handle));

	return sandbox && cf_handle(READ_ONCE(sandbox->id), slot_of(handle)) == handle ? sandbox
										       : NULL;
}

static __always_inline struct cf_sandbox *subject_of(const struct cf_tag *tag)
{
	return sandbox_behind(tag->query.subject);
}

/* A kernel pointer as a plain number, which is all that a non-static function can be given.
 *
 * Use it also to test a hook's argument for NULL. Since 6.5 the verifier takes arguments, and some
 * of their fields, for never NULL, and silently deletes a direct test.
 */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 number = 0;

	bpf_probe_read_kernel(&number, sizeof(number), &pointer);
	return number;
}

/* The same for less: the verifier forgets what was stored in a map. */
static __always_inline __u64 number_of(struct cf_tag *tag, const void *pointer)
{
	*(const void *volatile *)&tag->pointer = pointer;
	return READ_ONCE(tag->pointer);
}

/* The most that bpf_loop allows. A search that needs more is refused with `limit`. */
#define MAX_STEPS (1 << 23)

/* bpf_loop passes its callback only a pointer to the stack. */
struct loop {
	struct cf_tag *tag;
};

/* Null for a socket of the kernel's own, which a network file system uses in its caller's task. */
static __always_inline struct sock *user_sock(const struct socket *sock)
{
	struct sock *sk = sock->sk;

	return sk && !BPF_CORE_READ_BITFIELD(sk, sk_kern_sock) ? sk : NULL;
}

static __always_inline struct cf_note *note_on(struct inode *inode, __u64 flags)
{
	return inode ? bpf_inode_storage_get(&cf_notes, inode, NULL, flags) : NULL;
}

static __always_inline struct cf_note *note_of(const struct socket *sock, __u64 flags)
{
	return sock && sock->file ? note_on(sock->file->f_inode, flags) : NULL;
}
