/* A jailer has to set up namespaces before it runs its program. So it is tagged at once, but its
 * enforcement is deferred until it executes that program. A container's runtime is a jailer that
 * awaits no program in particular.
 */
#pragma once

#include "decide/files.h"
#include "state/privileges.h"

static __always_inline void describe_program(struct cf_awaited *program, const struct file *file)
{
	const __u64 dentry = (__u64)BPF_CORE_READ(file, f_path.dentry);
	const struct inode *inode = BPF_CORE_READ(file, f_inode);

	read_chunk(program->name, name_of(dentry), name_length_of(dentry));
	program->inode = identify(inode);
}

/* A stricter seccomp filter can't be loaded at this point. All that keeps the task from mounting is
 * that it has dropped the privilege. A container has no no_new_privs, so that sudo works there, and
 * an exec can give it all that its bounding set has.
 */
static __always_inline bool is_too_privileged(const struct cf_tag *tag)
{
	const struct cred *cred = own_cred();
	const __u64 by_exec = container_number(tag) ? privileges_at(&cred->cap_bset) |
							      privileges_at(&cred->cap_inheritable)
						    : 0;

	return (own_privileges() | by_exec) & ~CF_KEPT_PRIVILEGES;
}

static __always_inline bool has_own_mounts(void)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
	const struct cf_config *config = entry_at(&cf_config, 0);

	return config && config->host_namespace &&
	       BPF_CORE_READ(task, nsproxy, mnt_ns, ns.inum) != config->host_namespace;
}

/* Whether its root is no longer that of the host, after pivot_root or chroot. */
static __always_inline bool is_in_jail(void)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
	const struct cf_host *host = entry_at(&cf_host, 0);
	const struct cf_inode_id root = identify(BPF_CORE_READ(task, fs, root.dentry, d_inode));

	return host && !same_inode(&root, &host->root);
}

__noinline int is_awaited(const struct cf_tag *tag, __u64 file)
{
	struct {
		struct cf_awaited program;
		char slack[CF_CHUNK]; /* For read_chunk. */
	} found = {};

	if (!tag)
		return true;
	describe_program(&found.program, (const struct file *)file);
	return same_inode(&found.program.inode, &tag->awaited.inode) ||
	       (found.program.name[0] == tag->awaited.name[0] &&
		found.program.name[1] == tag->awaited.name[1]);
}

/* For a file that a deferred task opens: starts enforcement if this executes the awaited program.
 * Returns 0 or a negative errno. In a jail any program counts, since the awaited one may have
 * another name there, or have been swapped by the sandbox. The same goes for a mount namespace
 * other than the host's, once the task has dropped its privileges.
 */
static __always_inline int enforce_if_awaited(struct cf_tag *tag, const struct file *file)
{
	bool awaited;

	if (!(file->f_flags & __FMODE_EXEC))
		return 0;
	awaited = (!container_number(tag) && is_awaited(tag, number_of(tag, file))) || is_in_jail();
	if (!is_too_privileged(tag)) {
		if (awaited || has_own_mounts())
			set_state(tag, CF_ENFORCED_IN_EXEC);
		return 0;
	}
	if (!awaited)
		return 0;
	open_file_query(tag, file, UNOWNED);
	return refuse_place(tag, CF_FS_EXEC, CF_ISOLATION);
}
