/* inotify events carry file names, so reading them takes fs:read on everything that is watched. */
#pragma once

#include "decide/any_mount.h"

static __always_inline bool is_inotify(const struct file *file)
{
	const __u64 inotify = 0x00796669746f6e69; /* "inotify", as one word. */
	__u64 name = 0;

	if (BPF_CORE_READ(file, f_inode, i_sb, s_magic) != ANON_INODE_FS_MAGIC)
		return false;
	read_kernel(&name, sizeof(name), BPF_CORE_READ(file, f_path.dentry, d_name.name));
	return name == inotify;
}

/* Before 6.10 the connector points at the inode's pointer to it. */
static __always_inline const struct inode *
watched_by(const struct fsnotify_mark_connector *connector)
{
	const void *object = BPF_CORE_READ(connector, obj), *first = NULL;

	read_kernel(&first, sizeof(first), object);
	return object && first == connector ? CONTAINER_OF(object, struct inode, i_fsnotify_marks)
					    : object;
}

static __always_inline __u64 any_dentry_of(const struct inode *inode)
{
	const struct hlist_node *alias = BPF_CORE_READ(inode, i_dentry.first);

	if (!alias)
		return 0;
	if (bpf_core_field_exists(((struct dentry___named_union *)0)->d_u))
		return (__u64)CONTAINER_OF(alias, struct dentry___named_union, d_u.d_alias);
	return (__u64)CONTAINER_OF(alias, struct dentry, d_alias);
}

/* After a decision that allowed something: the boot time at which that verdict expires. */
static __always_inline __u64 verdict_expiry(const struct cf_tag *tag)
{
	const struct cf_query *query = &tag->query;
	const struct cf_capability *capability = entry_at(&cf_capabilities, query->capability_slot);
	const struct cf_class_terms *terms = terms_of(tag, entry_at(&cf_bindings, query->binding));
	__u64 end;

	if (!query->capability_slot || !capability || !terms)
		return CF_NEVER;
	end = end_of_prerequisites(query, terms);
	if (capability->expires < end)
		end = capability->expires;
	return query->leased && query->lease < end ? query->lease : end;
}

struct watch_walk {
	struct cf_tag *tag;
	const struct list_head *head;
	__u64 has_narrowed;
};

/* Moves on to the next watch. A watch keeps its inode in memory, but not its dentry. Without one it
 * can't be judged, and passes only if the reader has lost no fs:read since it last passed.
 */
static __always_inline long next_watch(struct watch_walk *walk)
{
	struct cf_tag *tag = walk->tag;
	struct cf_query *query = &tag->query;
	const struct list_head *at = (const struct list_head *)query->cursor;
	const struct list_head *next = BPF_CORE_READ(at, next);
	const struct fsnotify_mark *mark = CONTAINER_OF(next, struct fsnotify_mark, g_list);
	const struct inode *inode = watched_by(BPF_CORE_READ(mark, connector));
	const __u64 dentry = any_dentry_of(inode);

	if (next == walk->head) {
		query->cursor = 0;
		return 1;
	}
	/* A watch that was removed meanwhile points to itself, and the walk starts again. */
	query->cursor = !next || (__u64)next == query->cursor ? (__u64)walk->head : (__u64)next;
	if (!inode || (!dentry && !walk->has_narrowed))
		return 0;
	query->capability_slot = 0;
	if (!dentry) {
		set_object(tag, CF_OBJECT_WATCHES, 0, 0, 0);
		query->reason = CF_LIMIT;
		return 1;
	}
	start_mount_search(tag, dentry, CF_FS_READ, OURS, false);
	return 0;
}

/* Does decide_on_any_mount for each watch, in one loop, since a program has only 8 stack frames. */
static long judge_watch(__u32 index, struct watch_walk *walk)
{
	struct cf_tag *tag = walk->tag;
	__u64 end;

	if (!tag->ends[0].dentry)
		return next_watch(walk) ? 1 : 0;
	if (!try_next_mount(tag))
		return 0;
	if (finish_mount_search(tag, CF_FS_READ) != CF_ALLOWED)
		return 1;
	end = verdict_expiry(tag);
	if (end < tag->query.until)
		tag->query.until = end;
	tag->ends[0].dentry = 0;
	return 0;
}

/* The query must be open. If this returns false, the query holds the denial. */
__noinline int are_watches_allowed(struct cf_tag *tag, __u64 file)
{
	const struct fsnotify_group *group = BPF_CORE_READ((struct file *)file, private_data);
	const struct cf_account *account = tag ? account_of(tag) : NULL;
	const struct cf_file_state *known = bpf_map_lookup_elem(&cf_file_states, &file);
	struct watch_walk walk = {tag, __builtin_preserve_access_index(&group->marks_list)};
	const struct cf_binding *binding;
	struct cf_file_state state;

	if (!tag || !account)
		return false;
	binding = entry_at(&cf_bindings, tag->query.binding);
	state = (struct cf_file_state){tag->handle, READ_ONCE(account->reading_narrowed),
				       READ_ONCE(account->brief_watches)};
	if (binding && binding->suspended) {
		walk.has_narrowed = true; /* A suspension leaves no mark in the account. */
	} else if (known && known->handle == state.handle) {
		walk.has_narrowed = known->reading_narrowed != state.reading_narrowed ||
				    has_passed(known->until);
		if (!walk.has_narrowed && known->brief_watches == state.brief_watches)
			return true;
	} else {
		walk.has_narrowed = state.reading_narrowed;
	}
	set_object(tag, CF_OBJECT_WATCHES, 0, 0, 0);
	tag->query.cls = CF_FS_READ;
	tag->query.cursor = (__u64)walk.head;
	tag->query.until = CF_NEVER;
	tag->ends[0].dentry = 0;
	bpf_loop(MAX_STEPS, judge_watch, &walk, 0);
	if (tag->query.cursor) {
		if (tag->query.reason == CF_ALLOWED)
			tag->query.reason = CF_LIMIT;
		return false;
	}
	state.until = tag->query.until;
	if (state.reading_narrowed > tag->query.fence) /* That commit is only staged. */
		return true;
	if (known)
		bpf_map_update_elem(&cf_file_states, &file, &state, BPF_EXIST);
	else
		insert_by_address(&cf_file_states, file, &state, BPF_NOEXIST);
	return true;
}

static __always_inline int judge_watches(struct cf_tag *tag, __u64 file)
{
	if (was_handed_over_at(tag, file))
		return 0;
	open_query(tag);
	if (are_watches_allowed(tag, file))
		return 0;
	return tag->query.object.kind == CF_OBJECT_PATH ? deny_place(tag) : deny(tag, EPERM);
}
