/* Notes the file systems that a runtime makes for its container. */
#pragma once

#include "hooks/hook.h"
#include "state/containers.h"

/* The kernel calls this for each new mount that is no bind, once it has a root. */
SEC("lsm/sb_set_mnt_opts")
int BPF_PROG(cf_sb_set_mnt_opts, struct super_block *sb)
{
	const struct cf_tag *tag = current_tag();
	struct cf_container *container = tag ? find_container(tag) : NULL;
	__u64 index;

	if (!tag || !container || state_of(tag) != CF_DEFERRED ||
	    (sb->s_magic != TMPFS_MAGIC && sb->s_magic != DEVPTS_SUPER_MAGIC))
		return 0;
	/* devtmpfs has the same magic, and one instance, which is the host's. */
	if (sb->s_active.counter != 1)
		return 0;
	index = __sync_fetch_and_add(&container->count, 1);
	barrier_var(index);
	if (index >= CF_OWN_ROOTS)
		return as_verdict(-ENOSPC);
	container->roots[index] = identify(BPF_CORE_READ(sb, s_root, d_inode));
	return 0;
}
