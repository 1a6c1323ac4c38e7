/* Judges a file for a hook that gets a dentry but no mount. The access is allowed if it is allowed
 * through any mount in the task's namespace, since the task could as well have used that one.
 */
#pragma once

#include "decide/paths.h"

/* Tries one more mount. Returns true once a mount allows the access or none is left. It keeps in
 * ends[0] the last mount that shows the file, and in ends[1] one under which a capability covers
 * it, so that a denial can name that path.
 */
static __always_inline bool try_next_mount(struct cf_tag *tag)
{
	struct cf_query *query = &tag->query;
	const __u64 dentry = tag->ends[0].dentry;
	const struct mount *mount;

	query->inner_cursor = next_mount((__u64)BPF_CORE_READ((struct dentry *)dentry, d_sb),
					 query->inner_cursor);
	mount = (const struct mount *)query->inner_cursor;
	if (!mount)
		return 1;
	if (BPF_CORE_READ(mount, mnt.mnt_flags) & MNT_INTERNAL && !tag->ends[0].mount)
		tag->ends[0].mount = (__u64)mount;
	if (BPF_CORE_READ(mount, mnt_ns) != BPF_CORE_READ(task_of_query(tag), nsproxy, mnt_ns))
		return 0;
	if (is_internal((const struct mount *)tag->ends[0].mount) || !tag->ends[0].mount)
		tag->ends[0].mount = (__u64)mount;
	set_path(tag, (struct cf_step){(__u64)mount, dentry}, tag->end_ownership[0]);
	if (walk_to_root(tag, 0) == STEP_UNREACHABLE)
		return 0;
	tag->ends[0].mount = (__u64)mount;
	if (query->cls == CF_FS_WRITE && BPF_CORE_READ(mount, mnt.mnt_flags) & MNT_READONLY)
		return 0;
	query->constraints.changes_entry = tag->end_ownership[1];
	query->position = decide_path(tag, query->cls) == CF_ALLOWED;
	if (query->reason != CF_NO_CAPABILITY)
		tag->ends[1].mount = (__u64)mount;
	return query->position;
}

static __always_inline void start_mount_search(struct cf_tag *tag, __u64 dentry, enum cf_class cls,
					       enum cf_ownership ownership, __u32 changes_entry)
{
	tag->ends[0] = (struct cf_step){0, dentry};
	tag->ends[1].mount = 0;
	tag->end_ownership[0] = ownership;
	tag->end_ownership[1] = changes_entry;
	tag->query.cls = cls;
	tag->query.position = tag->query.inner_cursor = 0;
}

/* If no mount allowed it, works out the reason. A pipe or a memfd is only on an internal mount. */
static __always_inline enum cf_reason finish_mount_search(struct cf_tag *tag, enum cf_class cls)
{
	if (tag->query.position)
		return CF_ALLOWED;
	tag->ends[0].mount = tag->ends[1].mount ?: tag->ends[0].mount;
	set_path(tag, tag->ends[0], tag->end_ownership[0]);
	tag->query.constraints.changes_entry = tag->end_ownership[1];
	if (decide_path(tag, cls) == CF_ALLOWED &&
	    !is_internal((const struct mount *)tag->ends[0].mount))
		tag->query.reason = CF_NO_CAPABILITY; /* That mount is read-only. */
	return tag->query.reason;
}

static long try_mount(__u32 index, struct loop *loop)
{
	return try_next_mount(loop->tag) ? 1 : 0;
}

/* As decide_path, for a dentry alone. It leaves one of the file's paths in the query. */
__noinline enum cf_reason decide_on_any_mount(struct cf_tag *tag, __u64 dentry, enum cf_class cls,
					      enum cf_ownership ownership, __u32 changes_entry)
{
	struct loop loop = {tag};

	if (!tag)
		return CF_LIMIT;
	start_mount_search(tag, dentry, cls, ownership, changes_entry);
	bpf_loop(MOST_MOUNTS, try_mount, &loop, 0);
	return finish_mount_search(tag, cls);
}
