/* The maps, and look-ups in them. The loader sets the sizes that depend on the daemon's limits. */
#pragma once

#include "arch.h"
#include "kernel_read.h"
#include "state/tag.h"

#define CF_MAP(name, map_type, flags, entries, key_type, value_type)                               \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_##map_type);                                             \
		__uint(map_flags, flags);                                                          \
		__uint(max_entries, entries);                                                      \
		__type(key, key_type);                                                             \
		__type(value, value_type);                                                         \
	} name SEC(".maps")

#define CF_TABLE(name, value) CF_MAP(name, ARRAY, BPF_F_MMAPABLE, 1, __u32, value)
#define CF_HASH(name, key, value) CF_MAP(name, HASH, BPF_F_NO_PREALLOC, 1, key, value)

CF_TABLE(cf_fence, struct cf_fence);
CF_TABLE(cf_config, struct cf_config);
CF_TABLE(cf_host, struct cf_host);
CF_TABLE(cf_sandboxes, struct cf_sandbox);
CF_TABLE(cf_accounts, struct cf_account);
CF_TABLE(cf_repeats, struct cf_repeat);
CF_TABLE(cf_pending, __u64);
CF_TABLE(cf_bindings, struct cf_binding);
CF_TABLE(cf_ceilings, struct cf_ceiling);
CF_TABLE(cf_capabilities, struct cf_capability);
CF_TABLE(cf_buckets, struct cf_bucket);

/* Without a variable of this type, the BTF would have its name but not its fields. */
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

/* By address of an open file. The first word is the handle of a sandbox, as in cf_owners. */
struct cf_file_state {
	__u64 handle;
	/* For inotify: all the watches were allowed to that sandbox while its cf_account had these
	 * two values, and stay so until the boot time `until`.
	 */
	__u64 reading_narrowed;
	__u64 brief_watches;
	__u64 until;
};
CF_HASH(cf_file_states, __u64, struct cf_file_state);

CF_HASH(cf_terminals, __u64, struct cf_terminals);

CF_HASH(cf_launches, __u32, struct cf_ticket);
CF_MAP(cf_passes, LRU_HASH, 0, 2048, __u32, struct cf_pass);

CF_MAP(cf_users, ARRAY, 0, CF_USERS, __u32, struct cf_user);

/* By the cookie of a private network and a port: where a child sandbox listens. */
struct cf_port {
	__u64 network;
	__u64 port;
};

struct cf_server {
	__u64 socket; /* Its address, which a later socket may have, */
	__u64 cookie; /* and this, which none will. */
	__u64 owner;  /* A handle. */
};
CF_MAP(cf_servers, LRU_HASH, 0, 4096, struct cf_port, struct cf_server);

/* By the id of a thread of the daemon: a scratch tag, for its queries about other tasks. */
CF_HASH(cf_inspections, __u64, struct cf_tag);

CF_HASH(cf_guarded, struct cf_inode_id, enum cf_guard);

CF_MAP(cf_notes, INODE_STORAGE, BPF_F_NO_PREALLOC, 0, int, struct cf_inode_state);
CF_MAP(cf_callers, SK_STORAGE, BPF_F_NO_PREALLOC, 0, int, struct cf_caller);

/* capfence/names.h describes these. */
CF_HASH(cf_listeners, __u64, struct cf_listener);
CF_HASH(cf_host_names, struct cf_address_key, struct cf_host_name);
CF_MAP(cf_steering, SK_STORAGE, BPF_F_NO_PREALLOC, 0, int, struct cf_steering);
CF_MAP(cf_proxied, LRU_HASH, 0, 8192, __u64, struct cf_proxied);
CF_MAP(cf_broker_rates, ARRAY, 0, 1, __u32, struct cf_broker_rates);

/* capfence/containers.h and capfence/taps.h describe these. */
CF_HASH(cf_containers, __u32, struct cf_container);
CF_HASH(cf_taps, struct cf_tap_key, struct cf_tap);

/* Hashes of what learning sandboxes were seen to use. One that is overwritten is recorded again. */
#define LEARNED_ENTRIES 16384
CF_MAP(cf_learned, ARRAY, 0, LEARNED_ENTRIES, __u32, __u64);

#define HINT_BITS 15
CF_MAP(cf_watches, ARRAY, 0, 1 << HINT_BITS, __u32, struct cf_file_hint);

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} cf_denials SEC(".maps");

/* The uids of tasks that fill the host's own audit log. */
struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 4096);
} cf_log_floods SEC(".maps");

/* Zeros to start new entries from. They are too large for the stack. */
static const union {
	struct cf_tag tag;
	struct cf_terminals terminals;
} blank = {};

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

static __always_inline __u32 first_in_chain(const union cf_key *key)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const struct cf_bucket *bucket;

	bucket = config ? entry_at(&cf_buckets, cf_bucket_of(config, key)) : NULL;
	return bucket ? load_acquire(bucket->head) : 0;
}

static __always_inline bool same_key(const union cf_key *a, const union cf_key *b)
{
	return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) |
		 (a->words[2] ^ b->words[2]));
}

static __always_inline struct cf_tag *tag_of(__u64 task)
{
	return bpf_map_lookup_elem(&cf_tags, &task);
}

static __always_inline struct cf_tag *current_tag(void)
{
	return tag_of(bpf_get_current_task());
}

#define STATE_MASK ((1U << CF_STATE_BITS) - 1)

static __always_inline enum cf_enforcement_state state_of(const struct cf_tag *tag)
{
	return READ_ONCE(tag->enforcement_state) & STATE_MASK;
}

static __always_inline void set_state(struct cf_tag *tag, enum cf_enforcement_state state)
{
	tag->enforcement_state = (tag->enforcement_state & ~STATE_MASK) | state;
}

/* 0 for a task that is in none. */
static __always_inline __u32 container_number(const struct cf_tag *tag)
{
	return (__u32)tag->enforcement_state >> CF_STATE_BITS;
}

static __always_inline struct cf_sandbox *sandbox_of(const struct cf_tag *tag)
{
	struct cf_sandbox *sandbox = entry_at(&cf_sandboxes, tag->slot);

	return sandbox && load_acquire(sandbox->id) == tag->sandbox_id ? sandbox : NULL;
}

static __always_inline struct cf_account *account_of(const struct cf_tag *tag)
{
	return entry_at(&cf_accounts, tag->slot);
}

static __always_inline struct cf_account *family_account_at(__u32 slot)
{
	const struct cf_sandbox *sandbox = entry_at(&cf_sandboxes, slot);

	return sandbox ? entry_at(&cf_accounts, sandbox->family ?: slot) : NULL;
}

static __always_inline void flag_family(const struct cf_tag *tag, enum cf_account_flag flag)
{
	struct cf_account *family = family_account_at(tag->slot);

	if (family && !(READ_ONCE(family->flags) & flag))
		atomic_or_ordered(family->flags, flag);
}

/* The task that an open query is about. */
static __always_inline const struct task_struct *task_of_query(const struct cf_tag *tag)
{
	return (const struct task_struct *)(tag->query.other_task ?: bpf_get_current_task());
}

/* Null for a packet, which is judged in whatever task it finds on the CPU. */
static __always_inline const struct task_struct *task_of_record(const struct cf_tag *tag)
{
	return tag->enforcement_state == CF_NO_TASK
		       ? NULL
		       : (const struct task_struct *)bpf_get_current_task();
}

static __always_inline __u32 slot_of(__u64 handle)
{
	return handle & ((1 << CF_SLOT_BITS) - 1);
}

static __always_inline struct cf_sandbox *sandbox_by_handle(__u64 handle)
{
	struct cf_sandbox *sandbox = entry_at(&cf_sandboxes, slot_of(handle));

	return sandbox && cf_handle(load_acquire(sandbox->id), slot_of(handle)) == handle ? sandbox
											  : NULL;
}

static __always_inline struct cf_sandbox *subject_of(const struct cf_tag *tag)
{
	return sandbox_by_handle(tag->query.subject);
}

/* As address_of, but cheaper: the verifier forgets the type of what is stored in a map. */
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

static __always_inline struct cf_inode_state *inode_state_of(struct inode *inode, __u64 flags)
{
	return inode ? bpf_inode_storage_get(&cf_notes, inode, NULL, flags) : NULL;
}

static __always_inline struct cf_inode_state *socket_state_of(const struct socket *sock,
							      __u64 flags)
{
	return sock && sock->file ? inode_state_of(sock->file->f_inode, flags) : NULL;
}
