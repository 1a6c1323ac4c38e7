/* The kernel's own counts of renames and of mount changes. While both stand still, no path moves.
 */
#pragma once

#include "state/tables.h"

/* Each count is odd while a change is under way. */
#define MOVING (1ULL << 32 | 1)

/* Returns both counts in one word, or always MOVING if the daemon could not find them. */
static __always_inline __u64 count_moves(const struct cf_config *config)
{
	const __u64 rename_lock = config->rename_lock, mount_lock = config->mount_lock;
	__u32 renames, mounts;

	if (!rename_lock || !mount_lock)
		return MOVING;
	read_barrier();
	read_kernel(&renames, sizeof(renames), (const void *)rename_lock);
	read_kernel(&mounts, sizeof(mounts), (const void *)mount_lock);
	read_barrier();
	return (__u64)renames << 32 | mounts;
}
