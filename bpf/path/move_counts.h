/* The kernel's own counts of renames and of changes to mounts. While neither moves, no path does.
 */
#pragma once

#include "state/tables.h"

/* Each count is odd while a change is under way. */
#define MOVING (1ULL << 32 | 1)

/* Both counts in one word. MOVING for good, if the kernel does not tell where they are. */
static __always_inline __u64 count_moves(const struct cf_config *config)
{
	const __u64 rename_lock = config->rename_lock, mount_lock = config->mount_lock;
	__u32 renames, mounts;

	if (!rename_lock || !mount_lock)
		return MOVING;
	barrier();
	read_kernel(&renames, sizeof(renames), (const void *)rename_lock);
	read_kernel(&mounts, sizeof(mounts), (const void *)mount_lock);
	barrier();
	return (__u64)renames << 32 | mounts;
}
