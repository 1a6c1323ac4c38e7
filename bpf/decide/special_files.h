/* Gathers the facts with which capfence/verdict.h decides how a file is treated. */
#pragma once

#include "decide/containers.h"
#include "path/mounts.h"
#include "state/terminals.h"

#define PROC_ROOT_INO 1

static __always_inline enum cf_treatment
treat_pty(const struct cf_tag *tag, const struct dentry *dentry, struct cf_file_facts file)
{
	const struct tty_struct *slave = BPF_CORE_READ(dentry, d_fsdata);

	return cf_treat_pty(file,
			    !slave || owns(tag, master_of(slave)) || is_console(tag, (__u64)slave),
			    slave == BPF_CORE_READ(task_of_query(tag), signal, tty));
}

static __always_inline const struct pid *pid_of_proc_entry(const struct dentry *dentry)
{
	const struct inode *inode = BPF_CORE_READ(dentry, d_inode);
	const struct proc_inode *entry = CONTAINER_OF(inode, struct proc_inode, vfs_inode);

	return inode ? BPF_CORE_READ(entry, pid) : NULL;
}

/* Writing /proc/PID/autogroup sets the nice value of the whole session, which has tasks outside. */
static __always_inline bool is_autogroup(const struct dentry *dentry)
{
	const __u64 autogrou = 0x756f72676f747561; /* The name's first 8 bytes. */
	__u64 word = 0;

	bpf_probe_read_kernel(&word, sizeof(word), BPF_CORE_READ(dentry, d_name.name));
	return word == autogrou;
}

/* What is beneath /proc/PID/net has no pid of its own, so this looks for one further up. */
static __always_inline enum cf_treatment treat_proc(const struct cf_tag *tag,
						    const struct dentry *dentry, bool writing)
{
	const struct pid *pid = pid_of_proc_entry(dentry);
	struct cf_proc_facts proc = {CF_PROC_TASK_SHARED, writing};

	if (pid && !(writing && is_autogroup(dentry)))
		proc.entry = CF_PROC_TASK;
	if (!pid && BPF_CORE_READ(dentry, d_inode, i_ino) == PROC_ROOT_INO)
		return cf_treat_proc((struct cf_proc_facts){CF_PROC_ROOT, writing});
	for (int height = 0; height < 4 && !pid; height++) {
		dentry = BPF_CORE_READ(dentry, d_parent);
		pid = pid_of_proc_entry(dentry);
	}
	if (!pid)
		return cf_treat_proc((struct cf_proc_facts){CF_PROC_HOST, writing});
	proc.task_paused = writing && is_paused(task_of_pid(pid));
	proc.task_outside = is_outside(tag, pid);
	return cf_treat_proc(proc);
}

/* It holds only what the sandbox has put there, and ends with its tasks. */
static __always_inline bool is_on_own_tmpfs(const struct cf_tag *tag, const struct dentry *dentry,
					    __u32 magic)
{
	return magic == TMPFS_MAGIC &&
	       has_made_user_namespace(tag, (__u64)BPF_CORE_READ(dentry, d_sb, s_user_ns));
}

__noinline enum cf_treatment treatment_of(struct cf_tag *tag, enum cf_class cls)
{
	enum cf_treatment treatment;
	const struct cf_query *query;
	const struct dentry *dentry;
	const struct inode *inode;
	struct cf_file_facts file;

	if (!tag)
		return CF_FORBIDDEN;
	query = &tag->query;
	dentry = (const struct dentry *)query->place.start.dentry;
	inode = BPF_CORE_READ(dentry, d_inode);
	file = (struct cf_file_facts){
		.magic = BPF_CORE_READ(dentry, d_sb, s_magic),
		.mode = BPF_CORE_READ(inode, i_mode),
		.writing = cls == CF_FS_WRITE,
		.changes_entry = query->constraints.changes_entry,
		.internal = is_internal((const struct mount *)query->place.start.mount),
		.others_memory = query->place.ownership == THEIRS,
		.foreign_terminal = query->constraints.foreign_terminal,
	};
	if (cls != CF_FS_EXEC && is_on_own_tmpfs(tag, dentry, file.magic))
		return CF_FREE;
	if (cf_is_device(file.mode))
		file.device = BPF_CORE_READ(inode, i_rdev);
	treatment = cf_treat_file(file);
	if (container_number(tag) && (treatment == CF_BY_PATH || treatment == CF_BY_NAME) &&
	    freedom_in_container(tag, cls))
		return CF_FREE;
	if (treatment == CF_AS_PROC)
		return treat_proc(tag, dentry, file.writing);
	return treatment == CF_AS_PTY ? treat_pty(tag, dentry, file) : treatment;
}
