/* Tells what is a container's own from what it has of the host's. */
#pragma once

#include "state/tables.h"

static __always_inline struct cf_container *find_container(const struct cf_tag *tag)
{
	const __u32 number = container_number(tag);

	return number ? bpf_map_lookup_elem(&cf_containers, &number) : NULL;
}

static __always_inline struct cf_inode_id identify(const struct inode *inode)
{
	return (struct cf_inode_id){BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_sb, s_dev),
				    BPF_CORE_READ(inode, i_generation)};
}

static __always_inline bool same_inode(const struct cf_inode_id *a, const struct cf_inode_id *b)
{
	return a->number == b->number && a->device == b->device && a->generation == b->generation;
}

/* Whether this is the top of something that is the container's own. */
__noinline int is_own_root(const struct cf_tag *tag, __u64 dentry)
{
	const struct cf_container *container = tag ? find_container(tag) : NULL;
	struct cf_inode_id wanted;

	if (!container)
		return false;
	wanted = identify(BPF_CORE_READ((struct dentry *)dentry, d_inode));
#pragma nounroll
	for (__u32 at = 0; at < CF_OWN_ROOTS && at < container->count; at++) {
		if (same_inode(&container->roots[at], &wanted))
			return wanted.device != 0;
	}
	return false;
}

/* For a whole file system, of which any part may be mounted again. */
static __always_inline bool is_on_own_instance(const struct cf_tag *tag,
					       const struct dentry *dentry)
{
	return is_own_root(tag, (__u64)BPF_CORE_READ(dentry, d_sb, s_root));
}

/* Returns the container's entry if the socket is in its own network. */
static __always_inline const struct cf_container *container_with_network(const struct cf_tag *tag,
									 __u64 network)
{
	const struct cf_container *container = find_container(tag);

	return container && network && container->network == network ? container : NULL;
}
