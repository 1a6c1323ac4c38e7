/* Walks up from a file to the root of its mount namespace, taking no lock. */
#pragma once

#include "state/containers.h"
#include "state/namespaces.h"

#define NAME_MAX 255

/* PATH_MAX holds 2,047 names. The rest is room for mounts, and for trees deeper than any path. */
#define MAX_WALK_STEPS 8192

/* What step_up returns in place of a dentry: it crossed a mount, it reached the root, or: */
#define STEP_CROSSED 0
#define STEP_TOP 1
#define STEP_UNREACHABLE 2 /* Detached, outside its bind mount, or in a foreign namespace. */
#define STEP_RENAMING 3	   /* A rename is under way. */

static __always_inline bool is_dentry(__u64 passed)
{
	return passed > STEP_RENAMING;
}

static __always_inline struct cf_step step_at(const struct vfsmount *mount, __u64 dentry)
{
	return (struct cf_step){(__u64)CONTAINER_OF(address_of(mount), struct mount, mnt), dentry};
}

static __always_inline __u64 name_of(__u64 dentry)
{
	return (__u64)BPF_CORE_READ((struct dentry *)dentry, d_name.name);
}

static __always_inline __u32 name_length_of(__u64 dentry)
{
	return BPF_CORE_READ((struct dentry *)dentry, d_name.len);
}

static __always_inline __u32 name_hash_of(__u64 dentry)
{
	return BPF_CORE_READ((struct dentry *)dentry, d_name.hash);
}

/* Reads up to CF_CHUNK bytes of a name, padded with zeros. It has no branch, which in a loop would
 * double the verifier's work each time round. So the verifier wants 16 spare bytes after the chunk,
 * which are never written.
 */
static __always_inline void read_chunk(__u64 chunk[2], __u64 name, __u32 length)
{
	__s64 excess = (__s64)length - CF_CHUNK;
	__u64 is_short = excess >> 63;
	__u64 size;

	barrier_var(is_short);
	size = CF_CHUNK + (excess & is_short);
	barrier_var(size);
	chunk[0] = chunk[1] = 0;
	bpf_probe_read_kernel(chunk, size % (2 * CF_CHUNK), (const void *)name);
}

/* procfs and sysfs have an instance for each namespace, all with the same names. Returns the magic
 * of either, or 0.
 */
static __always_inline __u32 kernel_view_of(__u64 dentry)
{
	const __u32 magic = BPF_CORE_READ((struct dentry *)dentry, d_sb, s_magic);

	return magic == PROC_SUPER_MAGIC || magic == SYSFS_MAGIC ? magic : 0;
}

/* Moves one step towards the root. Returns the dentry that it left, or a STEP_ value. */
static __always_inline __u64 step_up(struct cf_step *step)
{
	const struct mount *mount = (const struct mount *)step->mount;
	const __u64 dentry = step->dentry;

	if (dentry == (__u64)BPF_CORE_READ(mount, mnt.mnt_root)) {
		step->mount = (__u64)BPF_CORE_READ(mount, mnt_parent);
		if (step->mount == (__u64)mount)
			return STEP_TOP;
		step->dentry = (__u64)BPF_CORE_READ(mount, mnt_mountpoint);
		return step->mount ? STEP_CROSSED : STEP_UNREACHABLE;
	}
	step->dentry = (__u64)BPF_CORE_READ((struct dentry *)dentry, d_parent);
	if (step->dentry != dentry)
		return step->dentry ? dentry : STEP_UNREACHABLE;
	/* path/mounts.h puts a file of another instance under the host's mount. */
	step->dentry = (__u64)BPF_CORE_READ(mount, mnt.mnt_root);
	return kernel_view_of(dentry) && kernel_view_of(step->dentry) ? STEP_CROSSED
								      : STEP_UNREACHABLE;
}

/* The task's own namespace counts, and always the host's, since scopes are resolved there. So does
 * the one that a sandbox was launched in before it made its own.
 */
static __always_inline bool is_known_namespace(const struct cf_tag *tag, __u64 mount)
{
	const struct task_struct *task = task_of_query(tag);
	const struct mnt_namespace *namespace = BPF_CORE_READ((struct mount *)mount, mnt_ns);
	const struct cf_config *config = entry_at(&cf_config, 0);
	const struct cf_account *family;

	if (!namespace || !config)
		return false;
	if (namespace == BPF_CORE_READ(task, nsproxy, mnt_ns) ||
	    (config->host_namespace && BPF_CORE_READ(namespace, ns.inum) == config->host_namespace))
		return true;
	family = nested_family_of(tag);
	return family && id_of_mounts(namespace) == READ_ONCE(family->launch_namespace);
}

static __always_inline enum cf_guard guard_on(const struct inode *inode)
{
	const struct cf_inode_id id = identify(inode);
	const enum cf_guard *guard = bpf_map_lookup_elem(&cf_guarded, &id);

	return guard ? *guard : 0;
}

/* The daemon's folders are known by inode, so that no other path to one gets round this. */
static __always_inline void note_guard(const struct cf_config *config, const struct inode *inode,
				       struct cf_walk *walk)
{
	enum cf_guard guard;

	if (!inode || !(config->private_bits >> BPF_CORE_READ(inode, i_ino) % 64 & 1))
		return;
	guard = guard_on(inode);
	walk->is_private |= guard == CF_PRIVATE;
	if (guard == CF_PUBLIC)
		walk->public_depth = walk->depth;
}

static long walk_one(__u32 index, struct loop *loop)
{
	struct cf_place *place = &loop->tag->query.place;
	struct cf_walk *walk = &place->walk;
	const struct cf_config *config = entry_at(&cf_config, 0);
	const __u64 dentry = walk->step.dentry;
	const struct inode *inode;
	__u32 sequence, length;
	__u64 passed;

	/* The count is read after all that an earlier walk read, and before this one reads. */
	read_barrier();
	sequence = BPF_CORE_READ((struct dentry *)dentry, d_seq.seqcount.sequence);
	read_barrier();
	inode = BPF_CORE_READ((struct dentry *)dentry, d_inode);
	if (!config || sequence & 1) {
		walk->end = STEP_RENAMING;
		return 1;
	}
	walk->fingerprint =
		cf_mix(cf_mix(cf_mix(walk->fingerprint, walk->step.mount), dentry), sequence);
	note_guard(config, inode, walk);
	if (BPF_CORE_READ(inode, i_flags) & S_CASEFOLD)
		walk->caseless_depth = walk->depth;
	passed = step_up(&walk->step);
	if (!is_dentry(passed)) {
		if (cf_ignores_case(BPF_CORE_READ(inode, i_sb, s_magic)))
			walk->caseless_depth = walk->depth;
		walk->end = passed;
		return passed == STEP_CROSSED ? 0 : 1;
	}
	if (walk->depth < place->trail_end)
		place->trail[walk->depth % TRAIL_LENGTH] = passed;
	length = name_length_of(passed);
	walk->names |= 1ULL << length % 64;
	walk->bytes += length + 1;
	walk->depth++;
	return 0;
}

/* Returns the last STEP_ value, where STEP_CROSSED means that the file is too deep.
 *
 * The fingerprint is a keyed hash of each dentry and of its count of renames. If two walks agree on
 * it, the path did not change between them, and what was read of it meanwhile is true. Unlike
 * count_moves, it is not disturbed by renames elsewhere.
 */
__noinline __u32 walk_to_root(struct cf_tag *tag, __u32 trail_end)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct loop loop = {tag};
	struct cf_place *place;

	if (!tag || !config)
		return STEP_RENAMING;
	place = &tag->query.place;
	place->trail_end = trail_end;
	place->walk = (struct cf_walk){.step = place->start, .fingerprint = config->hash_seed};
	bpf_loop(MAX_WALK_STEPS, walk_one, &loop, 0);
	if (place->walk.end == STEP_TOP && !is_known_namespace(tag, place->walk.step.mount))
		place->walk.end = STEP_UNREACHABLE;
	return place->walk.end;
}
