/* A task's tag: the header that capfence/maps.h freezes, and then the cache and scratch space,
 * which a build may lay out as it likes.
 */
#pragma once

#include <capfence/containers.h>
#include <capfence/taps.h>
#include <capfence/verdict.h>

/* A position in the search for the rules of one owner that cover the object. */
struct cf_cursor {
	union cf_key key;
	union {
		__u64 levels[3]; /* For an endpoint: the prefix lengths that are yet to be tried. */
		__u64 host_key;	 /* For a host name: the index of the next of its keys. */
		struct {
			__u64 lengths; /* Of names that may be excluded. 0 once all are tried. */
			__u64 name;    /* The dentry whose name is being tried. */
			__u32 lengths_rule; /* The next rule that may give lengths to try on it. */
			__u8 patterns;	    /* The owner excludes some pattern. */
			__u8 prefixes;	    /* The owner allows some prefix. */
			__u32 folder;	    /* The trie node that may have prefix rules. */
			__u32 names_left;   /* How many more names lie beneath that node. */
		};
	};
	struct cf_step step;
	__u32 node;
	__u32 searched_beneath;
	__u32 rule;
	__u32 done;
};

#define TRAIL_LENGTH 16

/* What one walk from a file up to the root has seen. */
struct cf_walk {
	struct cf_step step;
	__u64 fingerprint;
	__u64 names; /* Their lengths, as in cf_names. */
	__u32 bytes;
	__u16 depth;
	__u16 caseless_depth; /* Names beneath the highest directory that ignores case. */
	__u16 public_depth;   /* Names beneath the CF_PUBLIC folder. */
	__u8 end;
	__u8 is_private;
};

enum cf_ownership {
	UNOWNED,
	OURS,
	THEIRS,
};

/* A place is a path or an abstract socket name. This says where one leads in the trie. */
struct cf_place {
	struct cf_step start;
	/* If the file is on a mount that the sandbox made: that mount, and of the file's names
	 * outside the one that has ranked highest so far. See path/mounts.h.
	 */
	__u64 inner_mount;
	__u64 best_mount;
	__u32 best_rank;
	__u16 ownership; /* A cf_ownership, of a file in /dev/shm. */
	__u16 located;
	__u64 fingerprint;
	__u64 moves; /* count_moves(), from before the walk. */
	__u64 name;  /* What is left of the name that the descent is at. */
	__u32 name_length;
	union {
		__u32 edge;	 /* The node that the name's earlier chunks led to. */
		__u32 candidate; /* After the descent: see consider_grant. */
	};
	__u32 node;	     /* The deepest trie node on the path. */
	__u32 names_below;   /* How many names of the path lie beneath it. */
	__u32 trail_end;     /* `trail` has the dentries just below this height. */
	__u32 caseless_node; /* The highest directory that ignores case, if the trie has it. */
	struct cf_walk walk;
	union {
		__u64 trail[TRAIL_LENGTH];
		struct cf_mac hash;	  /* After the descent. */
		struct cf_host_keys host; /* If the object is a host name, and no place. */
	};
};

/* Narrows the capabilities that count. All zero for an ordinary query. */
struct cf_match_constraints {
	__u8 whole_tree;    /* Nothing beneath the object may be excluded either. */
	__u8 by_name;	    /* The scope must be the object itself. */
	__u8 changes_entry; /* It changes the directory entry or inode, not the data. */
	__u8 undelegated;   /* The operator must have minted it. */
	__u8 no_prefixes;
	__u8 not_learned;      /* A learning sandbox gets no record of it. */
	__u8 foreign_terminal; /* It is a terminal that no running launch brought. */
	__u8 no_names;	       /* The capability may exclude no names. */
	__u32 other_names;     /* It may not exclude the names with this hash. */
};

/* One access that a hook asks about, and the state of the search for the answer. */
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
	__u64 position;	  /* A loop's counter. On the stack, the verifier would try each value. */
	__u64 other_task; /* The task that the daemon asks about, or 0. */
	__u64 cursor;	  /* The position in one of the kernel's lists or trees. */
	__u64 inner_cursor;
	__u64 until; /* When the earliest of several verdicts expires. */
	__u32 binding;
	__u16 matches;
	__u8 excluded; /* An exception or a deny rule stands in the way. */
	__u8 waived;   /* It is allowed only because the sandbox is learning. */
	struct cf_match_constraints constraints;
	__u8 gave_up;	    /* Some search hit a limit since the fence was read. */
	__u8 own_name_only; /* Only exclusions of the object's last name count. */
	__u16 leased;	    /* The capability needs the lease. */
	struct cf_cursor grants;
	struct cf_cursor rules;
	struct cf_place place;
};

#define CLASS_BIT(cls) (1U << (cls))

#define CACHED_FILES 4
#define CACHED_TREES 6
#define CACHED_ENDPOINTS 2
#define TREE_WORDS 12
#define TRACE_LENGTH 32

/* In cf_tag.used_classes while a hook is still deciding. */
#define UNDECIDED (1ULL << 32)

/* In these, `classes` is a mask of CLASS_BIT(). */
struct cf_cached_file {
	__u64 file;
	__u64 life;
	__u64 classes;
};

struct cf_cached_endpoint {
	struct cf_endpoint endpoint;
	__u64 classes;
};

struct cf_cached_tree {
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
	__u32 maybe_excluded; /* A bit for each name that might be excluded. */
	__u8 depth;
	__u8 names_done;
	__u16 offset;
};

struct cf_verdict_cache {
	/* The whole cache is valid while these three hold: see cache_validate. */
	__u64 stamp;
	__u64 changed;
	__u64 until;
	/* The files and trees also need these two: see cache_validate_paths. */
	__u64 moves;
	__u64 era;
	struct cf_names excluded; /* Names excluded beneath any of the trees. */
	__u16 next_file;
	__u16 next_tree;
	__u32 next_endpoint;
	struct cf_cached_file files[CACHED_FILES];
	struct cf_cached_endpoint endpoints[CACHED_ENDPOINTS];
	struct cf_cached_tree trees[CACHED_TREES];
};

/* Only its own task changes a tag, so it also serves as working memory: hooks can be preempted,
 * which rules out per-CPU space, and the stack is too small.
 */
struct cf_tag {
	struct cf_tag_header;
	enum cf_ownership end_ownership[2];
	__u64 pointer;
	struct cf_verdict_cache cache;
	struct cf_trace trace;
	struct cf_query query;
};
CF_ASSERT_SIZE(cf_tag, CF_TAG_BYTES);
_Static_assert(__builtin_offsetof(struct cf_tag, cache.stamp) == CF_TAG_CACHE_START, "stamp");
_Static_assert(__builtin_offsetof(struct cf_tag, trace) == CF_TAG_CACHE_END, "cache");
