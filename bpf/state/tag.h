/* A task's tag: the header that maps.h freezes, and then scratch space that a build may lay out as
 * it likes.
 */
#pragma once

#include <capfence/maps.h>

/* A position in the search for the rules of one owner that cover the object. */
struct cf_cursor {
	union cf_key key;
	union {
		__u64 levels[3]; /* Of networks: those that are yet to be tried. */
		struct {
			__u64 lengths; /* Of the names that may be excluded, until all are tried. */
			__u64 name;    /* The dentry that the climb is at, */
			__u32 lengths_rule; /* and the next rule that may give lengths to try on it.
					     */
			__u8 patterns;	    /* The owner has some, */
			__u8 prefixes;	    /* as here, until all are tried. */
			__u32 folder;	    /* The node that holds `name`, */
			__u32 unplaced;	    /* once this many more names are passed. */
		};
	};
	struct cf_step step;
	__u32 node;
	__u32 searched_beneath;
	__u32 rule;
	__u32 done;
};

#define TRAIL_LENGTH 16

/* What one climb from a file to the root has seen. */
struct cf_walk {
	struct cf_step step;
	__u64 fingerprint;
	__u64 names; /* As cf_names.lengths. */
	__u32 depth;
	__u32 bytes;
	__u32 end;
	__u32 is_private;
	__u32 caseless_depth; /* How many names are beneath the highest directory that ignores case.
			       */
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
	union {
		__u32 edge;	 /* and the node that its earlier chunks led to. */
		__u32 candidate; /* Once the descent is over: see consider_grant. */
	};
	__u32 node;	     /* The deepest on the path, */
	__u32 beyond;	     /* and how many names follow it. */
	__u32 trail_end;     /* The trail holds the last dentries below this height. */
	__u32 caseless_node; /* The highest directory that ignores case, if the trie has it. */
	struct cf_walk walk;
	union {
		__u64 trail[TRAIL_LENGTH];
		struct cf_mac hash; /* Once the descent is over. */
	};
};

/* Narrows the capabilities that count. All zero for an ordinary question. */
struct cf_match_constraints {
	__u8 whole_tree;    /* Nothing beneath the object may be excluded either. */
	__u8 by_name;	    /* The scope must be the object itself. */
	__u8 changes_entry; /* The question is about the directory entry or inode, not the data. */
	__u8 undelegated;   /* The operator must have minted it. */
	__u8 no_prefixes;
	__u8 no_use;	       /* A sandbox that learns needs no grant for it. */
	__u8 foreign_terminal; /* No launch that has it is running. */
	__u8 no_names;	       /* It may exclude no names, */
	__u32 other_names;     /* or not the names with this hash. */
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
	__u64 other_task; /* The one that the daemon asks about, or 0. */
	__u64 cursor;	  /* Of a walk along a list of the kernel's. */
	__u64 inner_cursor;
	__u64 until; /* When the earliest of several answers runs out. */
	__u32 binding;
	__u16 matches;
	__u8 hidden; /* An exception or a deny rule stands in the way. */
	__u8 waived; /* It is allowed only because the sandbox is learning. */
	struct cf_match_constraints constraints;
	__u8 gave_up;	    /* On any question since the fence was read. */
	__u8 own_name_only; /* Of all exclusions, only one of the object's last name counts. */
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

/* For cf_tag.used_classes. */
#define UNDECIDED (1ULL << 32)

/* In these, `classes` is a sum of CLASS_BIT(). */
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
	__u32 depth;
	__u32 names_done;
	__u32 offset;
};

struct cf_verdict_cache {
	/* All of it holds while these do, */
	__u64 stamp; /* See cache_validate. */
	__u64 changed;
	__u64 until;
	/* and the files and trees while these do too. */
	__u64 moves;
	__u64 era;
	struct cf_names excluded; /* Beneath any of the trees. */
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
