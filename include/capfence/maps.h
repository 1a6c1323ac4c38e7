/* The layout of the pinned maps, for the BPF programs and for user space alike.
 *
 * The daemon is the only writer of everything that orders access. It fills an entry, then links it
 * with one aligned store, and reuses it only after an RCU grace period. In every table index 0
 * means "none". docs/internals/fence.md gives the protocol.
 */
#pragma once

#include <linux/types.h>

#ifdef __cplusplus
#define CF_ASSERT_SIZE(type, bytes) static_assert(sizeof(struct type) == (bytes))
#else
#define CF_ASSERT_SIZE(type, bytes) _Static_assert(sizeof(struct type) == (bytes), #type)
#endif

/* Rises in a release that adds a map whose contents must be kept, or changes one in a way that the
 * release before could not read. docs/internals/formats.md says which changes running sandboxes
 * survive.
 */
#define CF_LAYOUT_VERSION 5

/* A fence value or a time that is never reached. */
#define CF_NEVER (~0ULL)

/* Marks what a commit has staged, in place of a fence value, until the commit gets its number. */
#define CF_STAGED (CF_NEVER - 1)

/* The start-up probe runs in this sandbox, which holds nothing and is never recorded. */
#define CF_PROBE_SLOT 0
#define CF_PROBE_ID CF_NEVER

enum cf_class : __u32 {
	CF_FS_READ,
	CF_FS_WRITE,
	CF_FS_EXEC,
	CF_NET_CONNECT,
	CF_NET_BIND,
	CF_NET_RAW,
	CF_UNIX_CONNECT,
	CF_NO_CLASS, /* Only in records. A new class takes a later number. */
	CF_SECRET_USE,
	CF_NET_HTTP,
};

/* One more than the highest class. */
#define CF_CLASSES (CF_NET_HTTP + 1)

/* Why an access is denied. Up to CF_ALLOWED they are in the order of the checks, so a higher value
 * has passed more of them.
 */
enum cf_reason : __u32 {
	CF_NO_CAPABILITY,
	CF_REVOKED,
	CF_EXPIRED,
	CF_LEASE_LAPSED,
	CF_SUSPENDED,
	CF_STALE_EPOCH,
	CF_OUT_OF_POLICY,
	CF_PREREQUISITE_MISSING,
	CF_ALLOWED,
	CF_SYSCALL_NOT_ALLOWED,
	CF_ISOLATION,
	CF_LIMIT,
};

/* cf_fence: the number of the latest commit. */
struct cf_fence {
	__u64 value;
};
CF_ASSERT_SIZE(cf_fence, 8);

/* An inode as the kernel sees it, which on btrfs and overlayfs is not what stat reports. */
struct cf_inode_id {
	__u64 number;
	__u32 device;
	__u32 generation;
};
CF_ASSERT_SIZE(cf_inode_id, 16);

/* What the daemon is adding to the audit log, so that after a crash the next daemon neither repeats
 * nor skips it. If ring_position is CF_NEVER, it is one record that stands for gap_lost denials,
 * which count as lost until it is written.
 */
struct cf_log_cursor {
	__u64 logged_fence; /* Every commit up to this one has its record. */
	__u64 count;	    /* Records being written, or 0. The rest describes them. */
	__u64 seq_before;
	__u64 ring_position; /* Where they start, if they are denials. */
	__u64 gap_slot;	     /* For a gap record: the sandbox. */
	__u64 gap_lost;	     /* For a gap record: its `lost`. */
};
CF_ASSERT_SIZE(cf_log_cursor, 48);

/* A rate limit: one event in each `interval`, and up to `burst` ahead of that schedule. */
struct cf_rate {
	__u64 interval; /* Nanoseconds. */
	__u64 burst;
};
CF_ASSERT_SIZE(cf_rate, 16);

/* All the descendants of a top-level sandbox together get this many times one sandbox's rate. */
#define CF_FAMILY_SHARE 4

/* cf_config. The version stays the first field in every layout. */
struct cf_config {
	__u32 layout_version;
	__u32 bucket_mask;
	__u64 hash_seed;
	__u64 store_id; /* Of the state store that these maps mirror. */
	struct cf_inode_id admin_socket;
	struct cf_inode_id agent_socket;
	struct cf_rate records;	 /* For each sandbox's denial records. */
	struct cf_rate connects; /* For connections to agent.sock. */
	__u64 lost;		 /* The sum of every sandbox's `lost`. */
	__u64 last_serial;	 /* The last serial number in cf_open_files. */
	__u64 private_bits;	 /* Bit (number % 64) of each private or public folder. */
	__u32 host_namespace;	 /* The inode number of pid 1's mount namespace. */
	__u32 shm_node;		 /* /dev/shm in the trie. */
	__u64 unloading;	 /* No launcher may enter. */
	__u64 unlogged;		 /* Records, other than commits and denials, that the log lacks. */
	__u64 rule_slots;	 /* How far cf_rules may grow. */
	__u64 rename_lock;	 /* The kernel addresses of these two, or 0. */
	__u64 mount_lock;
	__u64 generation; /* Raising it drops every task's cached paths. */
	__u64 recorder;	  /* The cookie of the link that records the filter's refusals. */
	__u64 lease;	  /* Boot time at which other hosts' capabilities lapse. */
	struct cf_log_cursor log;
	__u64 proxy_port; /* Of the broker's listeners, in every network namespace. */
	__u64 unused[3];
};
CF_ASSERT_SIZE(cf_config, 264);

/* cf_host: what concerns the whole host, beside cf_config. */
struct cf_host {
	__u64 daemon_pid;	 /* Only this process may replace the pins. */
	__u64 pin_mount;	 /* The address of the mount that holds the pins. */
	struct cf_inode_id root; /* The daemon's root folder. */
	__u64 cid_offset;	 /* Of guest_cid in the kernel's struct vhost_vsock, or 0. */
	__u64 task_room;	 /* How many tasks can be tagged. */
	__u64 object_room;	 /* How many objects can have an owner. */
	__s64 tasks;	    /* How many are. Races can put this off, until the daemon recounts. */
	__s64 objects;	    /* The same, for objects. */
	__u64 launched;	    /* How many entries of cf_launches have got an executed_at. */
	__u64 host_log_due; /* Boot times, as a cf_rate advances them. */
	__u64 alert_due;
	__u32 muted_uids[16]; /* One more than each uid that has a rule in Linux audit, or 0. */
	__u64 fingerprint;    /* A hash of the build and of the objects that it pinned. */
	__u64 proc_mount;     /* The address of the mount at /proc. */
	__u64 taps_changed;   /* It rises after each change to cf_taps. */
	/* In the module tun, once a tap has been bound: of `tun` and `detached` in a tun_file, and
	 * of `dev` in a tun_struct.
	 */
	__u64 tun_offsets[3];
	__u64 flow_seed; /* Not hash_seed, since the broker sees hashes of flows. */
	__u64 sys_mount; /* The address of the mount at /sys. */
};
CF_ASSERT_SIZE(cf_host, 224);

/* cf_guarded, by inode: the daemon's own folders. */
enum cf_guard {
	CF_IMMOVABLE = 1, /* It has a private folder beneath it. */
	CF_PRIVATE,
	CF_PUBLIC, /* Though it is in a private folder, any sandbox may read its folders. */
};

/* Bit (length % 64) and cf_start_bit of each name that is excluded at any depth. */
struct cf_names {
	__u64 lengths;
	__u64 starts;
};

/* Which kinds of key an owner's rules have, so that a search tries no others. Bits are only set. */
struct cf_summary {
	__u64 levels[3]; /* A bit for each level of a network. */
	struct cf_names names;
	__u64 classes; /* A bit for each class with a rule on a node, and the sets below. */
};
CF_ASSERT_SIZE(cf_summary, 48);

#define CF_PATTERN_CLASSES 16 /* The first bit of the classes that exclude a pattern. */
#define CF_PREFIX_CLASSES 32  /* The first bit of the classes that allow a prefix. */
#define CF_HOST_CLASSES 48    /* The first bit of the classes with a rule on a host name. */

/* A handle is a sandbox's id and its slot in one word. No other sandbox ever has the same. */
#define CF_SLOT_BITS 21

static inline __u64 cf_handle(__u64 id, __u32 slot)
{
	return id << CF_SLOT_BITS | slot;
}

/* How many ancestors a sandbox can have. */
#define CF_MAX_NESTING 16

/* The state of a sandbox's or a family's rate limits. Racing hooks may make it inexact, which does
 * not affect the counts of denials.
 */
struct cf_rate_state {
	__u64 record_due; /* Boot times, as a cf_rate advances them. */
	__u64 connect_due;
	__u64 queued;	    /* An upper bound on its unread bytes in the ring. */
	__u64 queued_until; /* The ring position where those end. */
};
CF_ASSERT_SIZE(cf_rate_state, 32);

/* cf_sandboxes */
struct cf_sandbox {
	__u64 id;	    /* 0 while the slot is free. */
	__u64 destroyed_at; /* A fence value, or CF_NEVER. */
	__u64 launch_epoch; /* No launcher may enter with the filter of an earlier epoch. */
	__u64 binding;	    /* Its newest entry in cf_bindings, which may be only staged. */
	__u64 changed;	    /* The fence of the latest commit to it, which may be only staged. */
	__u64 parent;	    /* The parent's handle, or 0. */
	__u32 family;	    /* The slot of its topmost ancestor, or 0. */
	__u32 learning;
	__u64 reported; /* How many of `lost` the audit log accounts for. */
	__u64 network;	/* The cookie of its private network namespace, or 0. */
	__u64 cid;	/* The vsock CID that its VMM may give a guest, or 0. */
	struct cf_summary summary;
	/* The programs write the rest. */
	__u64 own_mounts; /* A task of it may have had other mounts than the host's. */
	__u64 tasks;
	__u64 denied;
	__u64 lost;	  /* Denials that got no record. */
	__u64 unobserved; /* Uses, while it is learning, that got no record. */
	struct cf_rate_state rates;
	struct cf_rate_state family_rates; /* Shared by all its descendants, if it is top-level. */
};
CF_ASSERT_SIZE(cf_sandbox, 232);

enum cf_account_flag {
	CF_TRACKED = 1,	    /* It was made by a release that keeps these flags. */
	CF_HAD_FIFO = 2,    /* A task of its family has held a named FIFO. */
	CF_HAD_MAPPING = 4, /* One has held a shared mapping that it could write. */
	CF_HAD_WATCH = 8,   /* One has set an inotify watch. */
	CF_NESTED = 16,	    /* Its own tasks may make namespaces. */
	CF_HAS_TAP = 32,    /* A tap is bound to it. */
};

/* cf_accounts: more about the sandbox in the same slot of cf_sandboxes. What is said of a family is
 * in the slot of its topmost sandbox.
 */
struct cf_account {
	__u64 flags;
	__u64 reading_narrowed; /* The fence of the latest commit that narrowed its fs:read. */
	__u64 writing_narrowed; /* The same for fs:write. */
	__u64 brief_watches;	/* inotify watches set under a capability that can expire. */
	__u64 enforce_by;  /* Boot time at which deferred tasks become enforced anyway, or 0. */
	__u64 history_due; /* As in cf_rate_state, for the rate over hours. */
	__u64 family_history_due;
	__s32 objects; /* Its entries in cf_owners. */
	__s32 family_objects;
	__s32 family_tasks;
	__u32 forks_held; /* Set while the daemon looks for its family's mappings. */
	__s64 jailers;	  /* Deferred launches that have yet to execute their program. */
	/* For a family that may make namespaces: the id of the mount namespace that it was launched
	 * in. And for each of its sandboxes, how deep its launchers' user namespaces were.
	 */
	__u64 launch_namespace;
	__u16 launch_level;
	__u16 user; /* The index of its owner in cf_users, which is 0 for the operator. */
	__s32 family_handovers; /* The entries of cf_handed_over that users have made for it. */
};
CF_ASSERT_SIZE(cf_account, 96);

/* cf_users. Users whose uids collide share an entry. */
#define CF_USERS 1024
#define CF_USER_INDEX(uid) ((uid) ? 1 + (uid) % (CF_USERS - 1) : 0)

struct cf_user {
	__s64 files; /* Its entries in cf_open_files. */
	__s64 tasks;
};
CF_ASSERT_SIZE(cf_user, 16);

/* cf_repeats, by a hash of a denial. After CF_FOLD_AFTER records a denial keeps its entry, and
 * further ones are only counted there. The daemon reports the count, and frees the entry.
 */
#define CF_REPEAT_ENTRIES 1024
#define CF_FOLD_AFTER 16
#define CF_REPEAT_COUNT_MASK ((1ULL << 36) - 1)

struct cf_repeat {
	__u64 word; /* The high bits of the hash, and the count. */
	__u64 sandbox_id;
	__u64 reported; /* The count, as far as the audit log has it. */
};
CF_ASSERT_SIZE(cf_repeat, 24);

/* cf_terminals, by sandbox id: its launchers' processes, and the terminals that they brought. */
#define CF_TERMINAL_LAUNCHES 32

struct cf_terminal {
	__u64 process; /* The address of a struct pid, or 0. */
	__u64 start_time;
	__u64 tty;
	__u32 pid;
	__u32 from_inside; /* The launcher came from the sandbox above. */
};

struct cf_terminals {
	struct cf_terminal launches[CF_TERMINAL_LAUNCHES];
};
CF_ASSERT_SIZE(cf_terminals, 1024);

/* cf_launches, by pid: the processes that the daemon has permitted to launch a command. */
struct cf_ticket {
	__u64 sandbox_id;
	__u64 caller_id;   /* The sandbox that asked for it, or 0. */
	__u64 executed_at; /* Boot time, or 0. */
};
CF_ASSERT_SIZE(cf_ticket, 24);

/* cf_pending: the commits that the kernel has and the state store lacks, as a ring of bytes. Only
 * the daemon uses it. It is a map so that it outlives the daemon and needs no file system.
 */
#define CF_PENDING_BYTES (1 << 19)

struct cf_pending {
	__u64 head; /* Counts of bytes, which never wrap. */
	__u64 tail;
	char bytes[CF_PENDING_BYTES];
};
CF_ASSERT_SIZE(cf_pending, 16 + CF_PENDING_BYTES);

/* Who made a connection. cf_callers has it by the daemon's end of a Unix connection, and by a
 * listener that is reserved for one sandbox's VMM.
 */
struct cf_caller {
	__u64 sandbox_id;
	__u64 filter_epoch;
	__u64 pid;
	char comm[16];
};
CF_ASSERT_SIZE(cf_caller, 40);

struct cf_class_terms {
	__u64 prerequisites_until; /* Boot time at which a required class stops being usable. */
	__u64 unleased_until;	   /* The same, without other hosts' capabilities. */
	__u32 ceiling;		   /* In cf_ceilings, or 0 if the epoch allows none of the class. */
	__u32 stale;
};

/* cf_bindings: a sandbox's epoch and suspension, from one fence value on. It never changes. */
struct cf_binding {
	__u64 sandbox_id;
	__u64 epoch;
	__u64 from;
	__u32 previous; /* The binding in force before `from`. */
	__u32 suspended;
	struct cf_class_terms classes[CF_CLASSES];
};
CF_ASSERT_SIZE(cf_binding, 272);

/* cf_ceilings: the owner of one class's policy rules. Epochs and groups that agree share one. */
struct cf_ceiling {
	struct cf_summary summary;
};
CF_ASSERT_SIZE(cf_ceiling, 48);

/* cf_capabilities. A revoke marks each descendant too, so a hook never looks at an ancestor. */
struct cf_capability {
	__u64 id; /* 0 while the slot is free. */
	__u64 from;
	__u64 revoked_at;
	__u64 expires; /* Boot time. */
};
CF_ASSERT_SIZE(cf_capability, 32);

enum cf_owner {
	CF_OWNER_SANDBOX = 1, /* A scope of one of its capabilities. */
	CF_OWNER_CAPABILITY,  /* An exception. */
	CF_OWNER_CEILING,     /* An allow or deny rule. */
	CF_OWNER_NODE,	      /* An edge of the trie. */
};

/* Paths and abstract names are nodes of one trie, which all owners share. A node's number is the
 * index of the edge that leads to it. An edge is CF_CHUNK bytes of a name, padded with zeros, in
 * `place`, and the count of bytes from there to the name's end in `level`.
 */
#define CF_CHUNK 16
#define CF_PATH_ROOT 0xffffffffU
#define CF_ABSTRACT_ROOT 0xfffffffeU

/* What `place` holds in the key of a rule. Below CF_LEVEL_NODE it is a network, as a 128-bit
 * number in which IPv4 fills the top 32 bits: IPv6 /n is level n, and IPv4 /n is CF_IPV4_LEVEL + n.
 */
#define CF_IPV4_LEVEL 129
#define CF_LEVEL_NODE 200	      /* A node, and all beneath it. */
#define CF_LEVEL_EXCLUDES_BENEATH 201 /* A node that has an exclusion somewhere beneath it. */
#define CF_LEVEL_NAME 202 /* The hash of a name. It only excludes, so a collision fails closed. */

/* A pattern is found in two steps. A rule of the first level gives the lengths of its two ends, as
 * its ports. Then the key of the second has the hashes of those parts of a name.
 */
#define CF_LEVEL_PATTERN_LENGTHS 203
#define CF_LEVEL_PATTERN 204

/* So is a prefix of the names in a folder. Both keys have its node, and the second a cf_mac. */
#define CF_LEVEL_PREFIX_LENGTH 205
#define CF_LEVEL_PREFIX 206

#define CF_LEVEL_HOST 207 /* One of a host name's keys: see capfence/names.h. */

union cf_key {
	struct {
		__u32 owner;
		__u8 owner_kind;
		__u8 cls;
		__u16 level;
		__u64 place[2];
	};
	__u64 words[3];
};

enum cf_origin : __u8 {
	CF_MINTED,
	CF_DELEGATED,
	CF_LEASED, /* It, or an ancestor, was delegated by another host. */
};

/* cf_rules: the entries of a chained hash table whose heads are in cf_buckets. Unlike a kernel
 * hash map it never reuses an entry under a reader, and unlike a trie it finds every match.
 */
struct cf_rule {
	union cf_key key;
	__u32 next;
	__u32 capability;
	union {
		struct {
			__u16 first_port;
			__u16 last_port;
		};
		__u32 names; /* A hash of the names that the capability excludes, or 0. */
	};
	__u8 excludes;
	__u8 has_exceptions;
	__u8 names_file; /* It counts for a file that must be granted by name. */
	enum cf_origin origin;
};
CF_ASSERT_SIZE(cf_rule, 40);

/* cf_rules is an array of pages, each an array of this many. */
#define CF_PAGE_RULES 32768

struct cf_bucket {
	__u32 head;
	__u32 unused;
};
CF_ASSERT_SIZE(cf_bucket, 8);

static inline __u64 cf_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* A keyed hash of whole words, made of SipHash's rounds. A prefix allows, so it takes a hash that
 * no sandbox can make collide.
 */
struct cf_mac {
	__u64 v[4];
};

static inline __u64 cf_rotate(__u64 word, int bits)
{
	return word << bits | word >> (64 - bits);
}

static inline void cf_mac_start(struct cf_mac *mac, __u64 key)
{
	mac->v[0] = key ^ 0x736f6d6570736575ULL;
	mac->v[1] = 0x646f72616e646f6dULL;
	mac->v[2] = key ^ 0x6c7967656e657261ULL;
	mac->v[3] = 0x7465646279746573ULL;
}

static inline void cf_mac_add(struct cf_mac *mac, __u64 word)
{
	__u64 a = mac->v[0], b = mac->v[1], c = mac->v[2], d = mac->v[3] ^ word;

	a += b;
	c += d;
	b = cf_rotate(b, 13) ^ a;
	d = cf_rotate(d, 16) ^ c;
	a = cf_rotate(a, 32) + d;
	c += b;
	mac->v[0] = a ^ word;
	mac->v[1] = cf_rotate(b, 17) ^ c;
	mac->v[2] = cf_rotate(c, 32);
	mac->v[3] = cf_rotate(d, 21) ^ a;
}

/* After the last word, add this many words of zero. */
#define CF_MAC_PADDING 4

static inline __u64 cf_mac_value(const struct cf_mac *mac)
{
	return mac->v[0] ^ mac->v[1] ^ mac->v[2] ^ mac->v[3];
}

/* Hashes a name's first eight bytes, padded with zeros, to a bit of cf_names.starts. */
static inline __u32 cf_start_bit(__u64 start)
{
	return start * 0x9e3779b97f4a7c15ULL >> 58;
}

/* Seeded, since sandboxes choose their own scopes. Chains compare whole keys. */
static inline __u32 cf_bucket_of(const struct cf_config *config, const union cf_key *key)
{
	const __u64 hash = cf_mix(cf_mix(config->hash_seed, key->words[0]), key->words[1]);

	return (__u32)cf_mix(cf_mix(hash, key->words[2]), 0) & config->bucket_mask;
}

/* The key of cf_handed_over, whose value is the file's key in cf_open_files. */
struct cf_handover {
	__u64 serial;
	__u64 sandbox_id;
};
CF_ASSERT_SIZE(cf_handover, 16);

struct cf_endpoint {
	__u64 address[2]; /* As cf_key.place. */
	__u32 ipv6;
	__u32 port;
};
CF_ASSERT_SIZE(cf_endpoint, 24);

/* A position on the way from a file up to the root: the addresses of a mount and a dentry. */
struct cf_step {
	__u64 mount;
	__u64 dentry;
};

/* A jailer is deferred until it executes its program. During that exec it is enforced, but may
 * still share its memory with a deferred task. So it is with a container's runtime. A tag has its
 * container's number in the same word: see capfence/containers.h.
 */
enum cf_enforcement_state : __u32 {
	CF_ENFORCED,
	CF_DEFERRED,
	CF_ENFORCED_IN_EXEC,
	CF_NO_TASK, /* The tag is only the scratch space in which a packet is judged. */
};

/* The program whose execution ends a deferral. A jailer runs a copy of it, with the same name. */
struct cf_awaited {
	struct cf_inode_id inode;
	__u64 name[2];
};

/* cf_tags, by the address of a task. No release changes this header, or the three numbers below.
 *
 * The rest of a tag is scratch space, which the hooks of two builds use in turn during an upgrade.
 * Only the part from CF_TAG_CACHE_START to CF_TAG_CACHE_END holds anything from one hook to the
 * next. Its first word says which hooks wrote it, and any others start it afresh.
 */
struct cf_tag_header {
	__u64 sandbox_id;
	__u64 epoch;
	__u64 slot;
	__u64 handle;	  /* Other tasks read only this, so they never see half a change. */
	__u64 batch;	  /* The msghdr of a sendmmsg that has entries to come. */
	__u32 connecting; /* Tells a datagram socket's connect from its sends, in their one hook. */
	enum cf_enforcement_state enforcement_state;
	union {
		struct cf_step ends[2]; /* Of a rename or a link. */
		struct {
			__u64 socket; /* The one whose endpoint the query is about. */
			/* What the call in progress may use: a file, or the query's object. */
			__u64 used_file;
			__u64 used_classes;
		};
		struct cf_awaited awaited;
	};
};
CF_ASSERT_SIZE(cf_tag_header, 80);

#define CF_TAG_CACHE_START 96
#define CF_TAG_CACHE_END 992
#define CF_TAG_BYTES 1896 /* With its hash element, a tag fits 2 KiB. */

/* cf_notes: what the hooks need to know about a socket, or about a file in /dev/shm. */
struct cf_inode_state {
	struct cf_endpoint endpoint; /* The listener's if accepted, or the last one sent to. */
	__u64 owner;		     /* The handle of the sandbox that made it. */
	__u64 exempt_sandbox;	     /* This sandbox needs no capability to use it. */
	__u64 connected_by;	     /* The sandbox that connected a Unix socket. */
	__u64 capability;	     /* The capability that allowed that. */
	__u32 capability_slot;
	__u8 accepted;
	__u8 sent;
	__u8 leased; /* That capability needs the lease. */
	/* It leads to the daemon or the proxy, so only exempt_sandbox may use it. */
	__u8 to_daemon;
	__u64 route_choices; /* A mask of enum route_choice. */
};
CF_ASSERT_SIZE(cf_inode_state, 72);

/* cf_watches: hints about open files, by a hash of their address. Nothing to do with inotify. */
struct cf_file_hint {
	__u64 life;   /* Odd while a task may have such a file cached. It only rises. */
	__u64 listed; /* An upper bound on the hash-map keys that have this hash. */
};
CF_ASSERT_SIZE(cf_file_hint, 16);

enum cf_object_kind : __u32 {
	CF_OBJECT_ENDPOINT,
	CF_OBJECT_SOCKET,	 /* numbers: family, type, protocol */
	CF_OBJECT_SOCKET_OPTION, /* numbers: level, option */
	CF_OBJECT_SYSCALL,	 /* numbers: the call */
	CF_OBJECT_TUN,
	CF_OBJECT_ADMIN_SOCKET,
	CF_OBJECT_BPF,
	CF_OBJECT_FORK,
	CF_OBJECT_PATH,	    /* In the record's text. numbers: its length, enum cf_path_form */
	CF_OBJECT_ABSTRACT, /* In the record's text. numbers: its length */
	CF_OBJECT_UNIX_SOCKET,
	CF_OBJECT_MEMFD,
	CF_OBJECT_TASK,	 /* numbers: enum cf_task_access, pid */
	CF_OBJECT_IPC,	 /* numbers: id */
	CF_OBJECT_IOCTL, /* numbers: request */
	CF_OBJECT_SIGNAL_OWNER,
	CF_OBJECT_MOUNT,
	CF_OBJECT_NAMESPACE,
	CF_OBJECT_CID, /* numbers: the CID */
	CF_OBJECT_DELEGATION,
	CF_OBJECT_WATCHES,
	CF_OBJECT_HOST, /* endpoint: the name's own key in address[0], and the port */
	CF_OBJECT_NETWORK_SETTING,
	CF_OBJECT_TAP,	  /* endpoint: its name, in `address` */
	CF_OBJECT_PACKET, /* numbers: enum cf_packet_fault, and what that says */
};

/* Why no capability can allow a guest's packet. */
enum cf_packet_fault {
	CF_SOUND,
	CF_MALFORMED,
	CF_TAGGED,
	CF_OTHER_FRAME,	   /* numbers: its EtherType */
	CF_OTHER_PROTOCOL, /* numbers: that, or the type of an extension header */
	CF_OTHER_ICMP,	   /* numbers: its type */
	CF_IP_OPTIONS,
	CF_STRAY_FRAGMENT,
	CF_FORGED_ADDRESS, /* endpoint: that address */
	CF_FORGED_MAC,	   /* numbers: its first four bytes, and its last two */
};

/* The text of a path is its names from the last to the first, each followed by a slash. */
enum cf_path_form {
	CF_PATH_CUT_SHORT,
	CF_PATH_WHOLE,
	CF_PATH_UNREACHABLE, /* It is not in the task's mount namespace. */
};

enum cf_task_access {
	CF_TASK_SIGNAL,
	CF_TASK_TRACE,
	CF_TASK_ADJUST,
};

struct cf_object {
	enum cf_object_kind kind;
	__u32 numbers[3];
	struct cf_endpoint endpoint;
};
CF_ASSERT_SIZE(cf_object, 40);

/* A record in cf_denials. With CF_ALLOWED it is a use by a learning sandbox. Text may follow it, in
 * a multiple of 16 bytes, and then one word: 0, or 1 + the index in cf_repeats that counts this
 * denial from now on.
 */
struct cf_denial {
	__u64 time; /* Boot time. */
	__u64 fence;
	__u64 sandbox_id;
	__u64 epoch;
	__u64 capability;
	__u32 pid;
	__u32 error;
	enum cf_reason reason;
	enum cf_class cls;
	char comm[16];
	struct cf_object object;
};
CF_ASSERT_SIZE(cf_denial, 112);

/* Where a task is to be launched. */
struct cf_launch {
	__u64 sandbox_id;
	__u64 epoch; /* Of the filter that the launcher is about to load. */
	__u32 slot;
	__u32 fd;	 /* What is handed over, or the program that a jailer awaits. */
	__u32 awaits;	 /* Defer enforcement until that program is executed, */
	__u32 container; /* or if this is its number, until a program of the container is. */
};
CF_ASSERT_SIZE(cf_launch, 32);

/* cf_passes, by a random number: the launches that the daemon has permitted. */
struct cf_pass {
	struct cf_launch launch;
	__u64 uid; /* Only this user may use it. */
};
CF_ASSERT_SIZE(cf_pass, 40);

/* How many descriptors a user may hand over to one family, and how many open files to all. */
#define CF_FAMILY_HANDOVERS 128
#define CF_USER_HANDOVERS 2048

/* What root keeps in a sandbox: CAP_CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID,
 * SETPCAP, NET_BIND_SERVICE and NET_RAW.
 */
#define CF_KEPT_PRIVILEGES 0x25fbULL

/* The arguments of cf_identify. */
struct cf_identify {
	struct cf_inode_id inode; /* Out. */
	__u64 fd;
	__u64 mount; /* Out: its address. */
};
CF_ASSERT_SIZE(cf_identify, 32);

/* A blocked call or a writable mapping, as cf_list_calls and cf_list_mappings report it. */
struct cf_use {
	__u64 task;  /* Its address. */
	__u64 file;  /* The address of the mapped file, or 0 for a call. */
	__u64 start; /* Of the mapping. */
	__u64 end;
	__u64 handle;
	__u32 pid;
	__u32 tid;
	__u32 tracer; /* The pid, or 0. */
	__u32 call;   /* enum cf_call */
};
CF_ASSERT_SIZE(cf_use, 56);

enum cf_call {
	CF_CALL_NONE,
	CF_CALL_MAPS,	   /* It may be about to get a mapping, or a child. */
	CF_CALL_UNDECIDED, /* It is in a hook. */
	CF_CALL_ALLOWED,
};

/* The arguments of cf_read_sequence. */
struct cf_sequence {
	char name[16];
	__u64 address; /* Out. */
	__u64 count;   /* Out. */
};
CF_ASSERT_SIZE(cf_sequence, 32);
