/* What the hooks know of a container. docs/internals/containers.md says how it is used. */
#pragma once

#include <capfence/maps.h>

/* A container's number is in the enforcement_state of each of its tasks, above these bits. */
#define CF_STATE_BITS 8
#define CF_LAST_CONTAINER ((1U << (32 - CF_STATE_BITS)) - 1)

#define CF_OWN_ROOTS 48

/* cf_containers, by number. */
struct cf_container {
	__u64 handle;  /* Of its sandbox. */
	__u64 network; /* The cookie of its network namespace, unless that is the host's. */
	__u32 pid;     /* It has ended once this process has. */
	__u32 count;   /* Of `roots`. It may run past their end. */
	/* Of the mounts that are its own: its root and the engine's files, which the daemon lists,
	 * and each tmpfs and devpts that its runtime mounts, which a hook adds.
	 */
	struct cf_inode_id roots[CF_OWN_ROOTS];
};
CF_ASSERT_SIZE(cf_container, 792);

/* Docker's name server. It is on a container's loopback, but passes queries to the outside. */
#define CF_ENGINE_RESOLVER 0x7f00000bULL
