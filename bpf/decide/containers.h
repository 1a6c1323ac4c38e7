/* The files that need no capability in a container. */
#pragma once

#include "path/walk.h"

static long climb_to_top_name(__u32 index, struct loop *loop)
{
	struct cf_step *step = &loop->tag->query.rules.step;
	const struct dentry *at = (const struct dentry *)step->dentry;
	const struct mount *mount = (const struct mount *)step->mount;
	const struct dentry *above = BPF_CORE_READ(at, d_parent);

	if (above == BPF_CORE_READ(mount, mnt.mnt_root) || above == at)
		return 1;
	step->dentry = (__u64)above;
	return 0;
}

/* Whether the file is in a folder of programs, libraries or settings at the top of its mount, or is
 * a mount by itself, as /etc/hosts is. Only a task above a child could rename it meanwhile.
 */
static __always_inline bool is_part_of_system(struct cf_tag *tag, __u64 mount)
{
	const __u64 usr = 0x727375, bin = 0x6e6962, sbin = 0x6e696273, lib = 0x62696c,
		    lib64 = 0x343662696c, etc = 0x637465, opt = 0x74706f; /* As words. */
	const struct dentry *root = BPF_CORE_READ((struct mount *)mount, mnt.mnt_root);
	const struct dentry *top;
	struct loop loop = {tag};
	__u64 name = 0;

	if (tag->query.place.start.dentry == (__u64)root)
		return S_ISREG(BPF_CORE_READ(root, d_inode, i_mode));
	if (BPF_CORE_READ(root, d_sb, s_magic) == TMPFS_MAGIC && is_on_own_instance(tag, root))
		return false;
	tag->query.rules.step = (struct cf_step){mount, tag->query.place.start.dentry};
	bpf_loop(MAX_WALK_STEPS, climb_to_top_name, &loop, 0);
	top = (const struct dentry *)tag->query.rules.step.dentry;
	if (BPF_CORE_READ(top, d_parent) != root)
		return false;
	bpf_probe_read_kernel_str(&name, sizeof(name), (const void *)name_of((__u64)top));
	return name == usr || name == bin || name == sbin || name == lib || name == lib64 ||
	       name == etc || name == opt;
}

enum freedom {
	NOT_FREE,
	FREE_FILE,
	FREE_MOUNT, /* So is every plain file on its mount. */
};

/* For the query's file, which isolation does not forbid. A sandbox beneath the container's gets
 * only what it takes to run the image's programs, as with `base` on the host.
 */
__noinline enum freedom freedom_in_container(struct cf_tag *tag, enum cf_class cls)
{
	const struct cf_container *container = tag ? find_container(tag) : NULL;
	const struct dentry *dentry;
	const struct inode *inode;
	__u64 mount;

	if (!tag || !container)
		return NOT_FREE;
	mount = tag->query.place.inner_mount ?: tag->query.place.start.mount;
	dentry = (const struct dentry *)tag->query.place.start.dentry;
	inode = BPF_CORE_READ(dentry, d_inode);
	if (!is_own_root(tag, (__u64)BPF_CORE_READ((struct mount *)mount, mnt.mnt_root)) &&
	    !(BPF_CORE_READ(dentry, d_sb, s_magic) == TMPFS_MAGIC &&
	      is_on_own_instance(tag, dentry)))
		return NOT_FREE;
	if (cf_is_device(BPF_CORE_READ(inode, i_mode)))
		return S_ISCHR(BPF_CORE_READ(inode, i_mode)) &&
				       cf_is_basic_device(BPF_CORE_READ(inode, i_rdev))
			       ? FREE_FILE
			       : NOT_FREE;
	if (container->handle == tag->query.subject)
		return FREE_MOUNT;
	return (cls == CF_FS_READ || cls == CF_FS_EXEC) && is_part_of_system(tag, mount) ? FREE_FILE
											 : NOT_FREE;
}

/* A set-id file in an image's writable layer is out of every host user's reach. */
static __always_inline bool is_in_writable_layer(struct cf_tag *tag)
{
	const struct dentry *dentry = (const struct dentry *)tag->query.place.start.dentry;

	return BPF_CORE_READ(dentry, d_sb, s_magic) == OVERLAYFS_SUPER_MAGIC &&
	       is_on_own_instance(tag, dentry) &&
	       freedom_in_container(tag, CF_FS_WRITE) == FREE_MOUNT;
}
