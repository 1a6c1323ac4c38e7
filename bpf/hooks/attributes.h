/* Timestamps, extended attributes and ACLs. Changing them takes fs:write. */
#pragma once

#include "decide/any_mount.h"
#include "hooks/hook.h"

/* overlayfs repeats the change on its upper layer, with borrowed credentials. */
static __always_inline bool acts_for_overlay(void)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();

	return BPF_CORE_READ(task, cred) != BPF_CORE_READ(task, real_cred);
}

static __always_inline int judge_attributes(struct cf_tag *tag, struct dentry *dentry,
					    bool changes_entry)
{
	open_query(tag);
	return decide_on_any_mount(tag, address_of(dentry), CF_FS_WRITE,
				   ownership_of(tag, dentry->d_inode), changes_entry) == CF_ALLOWED
		       ? 0
		       : deny_place(tag);
}

/* Only timestamps are judged here. The path hooks judge changes of mode, owner and size. */
static __always_inline int judge_times(struct cf_tag *tag, struct dentry *dentry,
				       const struct iattr *changes)
{
	if (!(changes->ia_valid & (ATTR_TIMES_SET | ATTR_TOUCH)) || acts_for_overlay())
		return 0;
	return judge_attributes(tag, dentry, false);
}

/* The hook gained its first argument in 6.9. The loader picks whichever of these two fits. */
LSM_HOOK(inode_setattr, void *idmap, struct dentry *dentry, struct iattr *changes)
{
	return judge_times(tag, dentry, changes);
}

SEC("lsm/inode_setattr")
int BPF_PROG(cf_inode_setattr_2, struct dentry *dentry, struct iattr *changes)
{
	struct cf_tag *tag = current_tag();

	return tag && !is_deferred(tag) ? as_verdict(judge_times(tag, dentry, changes)) : 0;
}

static __always_inline bool starts_with(const char *text, const char *start, const __u32 length)
{
	char head[sizeof("system.posix_acl_")] = {};

	bpf_probe_read_kernel_str(head, sizeof(head), text);
	for (__u32 i = 0; i < length; i++) {
		if (head[i] != start[i])
			return false;
	}
	return true;
}

/* Constants have their section named, or the compiler would give some a map of their own. */
static const char acl_prefix[] SEC(".rodata") = "system.posix_acl_";
static const char user_prefix[] SEC(".rodata") = "user.";

#define STARTS_WITH(text, prefix) starts_with(text, prefix, sizeof(prefix) - 1)

/* An ACL changes the mode, and could let anyone run a set-uid file. */
static __always_inline int judge_acl(struct cf_tag *tag, struct dentry *dentry)
{
	const int error = judge_attributes(tag, dentry, true);

	return error || !cf_is_set_id(BPF_CORE_READ(dentry, d_inode, i_mode))
		       ? error
		       : refuse_place(tag, CF_FS_WRITE, CF_ISOLATION);
}

/* Only ACLs and user.* may be changed. The other namespaces hold labels and privileges, and with a
 * BPF program on this hook 6.1 skips its own check of them. They fail as unsupported, which cp -a
 * and tar accept.
 */
static __always_inline int judge_xattr(struct cf_tag *tag, struct dentry *dentry, __u64 name)
{
	if (acts_for_overlay())
		return 0;
	if (STARTS_WITH((const char *)name, acl_prefix))
		return judge_acl(tag, dentry);
	return STARTS_WITH((const char *)name, user_prefix) ? judge_attributes(tag, dentry, true)
							    : -EOPNOTSUPP;
}

#define XATTR_HOOK(hook)                                                                           \
	LSM_HOOK(hook, void *idmap, struct dentry *dentry, __u64 name)                             \
	{                                                                                          \
		return judge_xattr(tag, dentry, name);                                             \
	}

#define ACL_HOOK(hook)                                                                             \
	LSM_HOOK(hook, void *idmap, struct dentry *dentry)                                         \
	{                                                                                          \
		return acts_for_overlay() ? 0 : judge_acl(tag, dentry);                            \
	}

XATTR_HOOK(inode_setxattr)
XATTR_HOOK(inode_removexattr)
ACL_HOOK(inode_set_acl)	   /* Since 6.2. */
ACL_HOOK(inode_remove_acl) /* Since 6.2. */
