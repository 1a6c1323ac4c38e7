/* Tells the namespaces that a sandbox has made from those that it was launched in. */
#pragma once

#include "state/tables.h"

#define MOST_USER_NAMESPACES 34

static __always_inline __u64 id_of_mounts(const struct mnt_namespace *namespace)
{
	const struct mnt_namespace___numbered *older = (const void *)namespace;
	const struct ns_common___numbered *common =
		(const void *)namespace + bpf_core_field_offset(struct mnt_namespace, ns);

	if (bpf_core_field_exists(older->seq))
		return BPF_CORE_READ(older, seq);
	return BPF_CORE_READ(common, ns_id);
}

static __always_inline bool may_make_namespaces(const struct cf_account *account)
{
	return account && account->flags & CF_NESTED;
}

/* Null unless the tasks of this family may have made namespaces. */
static __always_inline const struct cf_account *nested_family_of(const struct cf_tag *tag)
{
	const struct cf_account *family = family_account_at(tag->slot);

	return may_make_namespaces(family) ? family : NULL;
}

/* The user namespaces that the caller is in already are none of this sandbox's making. */
static __always_inline void note_launch_level(struct cf_account *account)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
	const __u16 level = BPF_CORE_READ(task, cred, user_ns, level);

	if (account && level > READ_ONCE(account->launch_level))
		WRITE_ONCE(account->launch_level, level);
}

/* Such a family's paths are those of one mount namespace. Returns false if it has another than the
 * caller's.
 */
__noinline int note_launch_namespaces(__u32 slot)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
	const __u64 mounts = id_of_mounts(BPF_CORE_READ(task, nsproxy, mnt_ns));
	struct cf_account *family = family_account_at(slot);
	__u64 earlier;

	if (!family || !may_make_namespaces(family))
		return true;
	earlier = __sync_val_compare_and_swap(&family->launch_namespace, 0, mounts);
	if (earlier && earlier != mounts)
		return false;
	note_launch_level(entry_at(&cf_accounts, slot));
	return true;
}

/* Whether the query's task or an ancestor made this user namespace, after it entered its sandbox.
 * No task can join one, so those are the ones that it is in.
 */
__noinline int has_made_user_namespace(const struct cf_tag *tag, __u64 address)
{
	const struct user_namespace *wanted = (const struct user_namespace *)address, *own;
	const struct cf_account *account = tag ? account_of(tag) : NULL;

	if (!tag || !account || !may_make_namespaces(account) ||
	    BPF_CORE_READ(wanted, level) <= READ_ONCE(account->launch_level))
		return false;
	own = BPF_CORE_READ(task_of_query(tag), real_cred, user_ns);
	for (int level = 0; level < MOST_USER_NAMESPACES && own && own != wanted; level++)
		own = BPF_CORE_READ(own, parent);
	return own == wanted;
}
