/* A sandbox that has made a mount namespace can give a file any name there. So a file on one of its
 * mounts is judged by the names that it has where the sandbox was launched: those under each mount
 * there that shows all of the sandbox's mount. There is usually one. So it is in a container, with
 * the host's names.
 */
#pragma once

#include "path/walk.h"
#include "state/namespaces.h"

#define MOST_MOUNTS 1000000

static __always_inline bool chains_mounts(void)
{
	return bpf_core_field_exists(((struct mount___chained *)0)->mnt_next_for_sb);
}

/* Returns the mount of superblock `sb` that follows `mount`, or the first one if that is 0. */
__noinline __u64 next_mount(__u64 sb, __u64 mount)
{
	const struct super_block___listed *listed = (const struct super_block___listed *)sb;
	const struct list_head *next;

	if (chains_mounts())
		return mount ? (__u64)BPF_CORE_READ((struct mount___chained *)mount,
						    mnt_next_for_sb)
			     : (__u64)BPF_CORE_READ((struct super_block___chained *)sb, s_mounts);
	next = mount ? BPF_CORE_READ((struct mount___listed *)mount, mnt_instance.next)
		     : BPF_CORE_READ(listed, s_mounts.next);
	if (!next || next == __builtin_preserve_access_index(&listed->s_mounts))
		return 0;
	return (__u64)CONTAINER_OF(next, struct mount___listed, mnt_instance);
}

/* Whether the mount is in the namespace whose names count. */
__noinline int is_outer_mount(const struct cf_tag *tag, __u64 mount)
{
	const struct mnt_namespace *namespace = BPF_CORE_READ((struct mount *)mount, mnt_ns);
	const struct cf_account *family = tag ? family_account_at(tag->slot) : NULL;
	const struct cf_config *config = entry_at(&cf_config, 0);

	if (!tag || !namespace || !family || !config)
		return false;
	if (container_number(tag))
		return config->host_namespace &&
		       BPF_CORE_READ(namespace, ns.inum) == config->host_namespace;
	return id_of_mounts(namespace) == READ_ONCE(family->launch_namespace);
}

/* A folder that is mounted on itself, as a scratch folder is, has no second name. */
static __always_inline bool is_on_itself(const struct mount *mount)
{
	return BPF_CORE_READ(mount, mnt_mountpoint) == BPF_CORE_READ(mount, mnt.mnt_root) &&
	       BPF_CORE_READ(mount, mnt_parent) != mount;
}

/* One step of the search. `rules.step` has the mount that is being tried, and a dentry at or above
 * the root of the sandbox's mount, or 0 if the next mount is due.
 */
static long seek_outer_mount(__u32 index, struct loop *loop)
{
	struct cf_query *query = &loop->tag->query;
	const struct mount *inner = (const struct mount *)query->place.inner_mount;
	struct cf_step *step = &query->rules.step;
	const struct mount *mount = (const struct mount *)step->mount;
	const struct dentry *dentry = (const struct dentry *)step->dentry, *above;
	const __u64 sb = (__u64)BPF_CORE_READ(inner, mnt.mnt_sb);

	if (dentry) {
		query->rules.done = dentry == BPF_CORE_READ(mount, mnt.mnt_root);
		above = BPF_CORE_READ(dentry, d_parent);
		step->dentry = above == dentry ? 0 : (__u64)above;
		return query->rules.done ? 1 : 0;
	}
	step->mount = next_mount(sb, step->mount);
	mount = (const struct mount *)step->mount;
	query->rules.done = !step->mount;
	if (!step->mount)
		return 1;
	/* The last one was taken off the list meanwhile. */
	if ((__u64)BPF_CORE_READ(mount, mnt.mnt_sb) != sb)
		step->mount = query->place.start.mount;
	else if (is_outer_mount(loop->tag, step->mount) && !is_on_itself(mount))
		step->dentry = (__u64)BPF_CORE_READ(inner, mnt.mnt_root);
	return 0;
}

/* Returns the next such mount after the query's, or the first if that is 0. */
static __always_inline __u64 next_outer_mount(struct cf_tag *tag)
{
	struct cf_cursor *cursor = &tag->query.rules;
	struct loop loop = {tag};

	cursor->step = (struct cf_step){tag->query.place.start.mount};
	cursor->done = false;
	bpf_loop(MOST_MOUNTS, seek_outer_mount, &loop, 0);
	tag->query.gave_up |= !cursor->done;
	return cursor->done ? cursor->step.mount : 0;
}

/* Pipes, memfds and the like are on mounts inside the kernel. So are the layers of an overlay,
 * which it opens as the task after the task's own access was judged.
 */
static __always_inline bool is_internal(const struct mount *mount)
{
	return (__u64)BPF_CORE_READ(mount, mnt_ns) == MNT_NS_INTERNAL ||
	       BPF_CORE_READ(mount, mnt.mnt_flags) & MNT_INTERNAL;
}

/* Puts the query's path under its first name outside, if it is on a mount of the sandbox's making.
 * With no such name its mount becomes 0, from which no walk reaches a root. A procfs or a sysfs
 * of the sandbox's own has the same names as the host's.
 */
__noinline int use_outer_mount(struct cf_tag *tag)
{
	const struct cf_host *host;
	struct cf_place *place;
	__u32 view;

	if (!tag || (!container_number(tag) && !nested_family_of(tag)))
		return 0;
	place = &tag->query.place;
	if (!place->inner_mount) {
		if (is_outer_mount(tag, place->start.mount) ||
		    is_internal((struct mount *)place->start.mount))
			return 0;
		place->inner_mount = place->start.mount;
	}
	place->start.mount = place->best_rank = place->located = 0;
	place->start.mount = next_outer_mount(tag);
	host = entry_at(&cf_host, 0);
	view = kernel_view_of(place->start.dentry);
	if (!place->start.mount && host && view)
		place->start.mount = (__u64)CONTAINER_OF(view == SYSFS_MAGIC ? host->sys_mount
									     : host->proc_mount,
							 struct mount, mnt);
	return 0;
}

/* An exclusion under any name holds. Otherwise a grant under any name will do. Among equals, a
 * record gets the shortest name.
 */
static __always_inline __u32 rank_of_verdict(const struct cf_query *query)
{
	__u32 rank = query->reason != CF_NO_CAPABILITY && query->reason != CF_ISOLATION ? 2 : 1;

	if (query->reason == CF_ALLOWED)
		rank = 3;
	else if (query->excluded || query->reason == CF_LIMIT || query->place.walk.is_private)
		rank = 4;
	return rank * 2 * MAX_WALK_STEPS - query->place.walk.depth;
}

/* Whether the sandbox's mount lets it write, or run, what the mount of this name would not. */
static __always_inline bool exceeds_outer_mount(const struct cf_query *query)
{
	const struct mount *named = (const struct mount *)query->place.start.mount;
	const struct mount *own = (const struct mount *)query->place.inner_mount;
	const __u32 outer = BPF_CORE_READ(named, mnt.mnt_flags),
		    inner = BPF_CORE_READ(own, mnt.mnt_flags);

	return (query->cls == CF_FS_WRITE && outer & ~inner & MNT_READONLY) ||
	       (query->cls == CF_FS_EXEC && outer & ~inner & MNT_NOEXEC);
}

/* In cf_place.best_rank: the path had several names, and now has the one that decides. */
#define NAME_CHOSEN (~0U)

/* Call it after each decision on such a path. Returns true if there is another to make: under the
 * next name, or again under the one that decides.
 */
__noinline int try_other_name(struct cf_tag *tag)
{
	struct cf_place *place;
	bool is_first;
	__u64 next;

	if (!tag)
		return false;
	place = &tag->query.place;
	if (!place->start.mount || kernel_view_of(place->start.dentry))
		return false;
	if (tag->query.reason == CF_ALLOWED && exceeds_outer_mount(&tag->query))
		tag->query.reason = CF_NO_CAPABILITY;
	if (place->best_rank == NAME_CHOSEN)
		return false;
	is_first = !place->best_rank;
	if (rank_of_verdict(&tag->query) > place->best_rank) {
		place->best_rank = rank_of_verdict(&tag->query);
		place->best_mount = place->start.mount;
	}
	next = next_outer_mount(tag);
	/* A name that was not reached may be excluded. */
	if (!tag->query.rules.done)
		tag->query.reason = CF_LIMIT;
	if (!tag->query.rules.done || (!next && is_first))
		return false;
	if (!next)
		place->best_rank = NAME_CHOSEN;
	place->start.mount = next ?: place->best_mount;
	place->located = false;
	return true;
}
