/* Hooks that stop tasks outside any sandbox from switching enforcement off. */
#pragma once

#include "hooks/hook.h"
#include "path/walk.h"

/* Stops at a sandbox that has tasks, or past the last. */
static long find_tasks(__u32 slot, void *unused)
{
	const struct cf_sandbox *sandbox = entry_at(&cf_sandboxes, slot);

	return !sandbox || (slot != CF_PROBE_SLOT && sandbox->id && READ_ONCE(sandbox->tasks)) ? 1
											       : 0;
}

/* Without their pins the hooks would end with the daemon, and leave every sandbox unconfined. */
static __always_inline bool are_pins_needed(void)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const struct cf_host *host = entry_at(&cf_host, 0);

	if (!config || !host || config->unloading ||
	    host->daemon_pid == bpf_get_current_pid_tgid() >> 32)
		return false;
	return entry_at(&cf_sandboxes, bpf_loop(1 << CF_SLOT_BITS, find_tasks, NULL, 0) - 1);
}

/* Whether this is the pin folder, in it or above it, while the pins are needed. */
__noinline int is_needed_pin(__u64 address)
{
	const struct dentry *dentry = (const struct dentry *)address;
	const struct dentry *folder = BPF_CORE_READ(dentry, d_parent);

	return (guard_on(BPF_CORE_READ(dentry, d_inode)) ||
		guard_on(BPF_CORE_READ(folder, d_inode)) == CF_PRIVATE ||
		guard_on(BPF_CORE_READ(folder, d_parent, d_inode)) == CF_PRIVATE) &&
	       are_pins_needed();
}

static __always_inline int keep_pins(const struct dentry *dentry)
{
	if (dentry->d_sb->s_magic != BPF_FS_MAGIC)
		return 0;
	return as_verdict(is_needed_pin(address_of(dentry)) ? -EPERM : 0);
}

SEC("lsm/sb_umount")
int BPF_PROG(cf_sb_umount, struct vfsmount *mount)
{
	const struct cf_host *host = entry_at(&cf_host, 0);

	return as_verdict(host && host->pin_mount == address_of(mount) && are_pins_needed() ? -EBUSY
											    : 0);
}

/* The hooks are attached through ftrace, and none runs while kernel.ftrace_enabled is 0. */
SEC("cgroup/sysctl")
int cf_keep_ftrace(struct bpf_sysctl *ctx)
{
	static const char guarded[] SEC(".rodata") = "kernel/ftrace_enabled";
	char name[sizeof(guarded) + 2] = {}, value[4] = {};
	long length;

	if (!ctx->write || bpf_sysctl_get_name(ctx, name, sizeof(name), 0) != sizeof(guarded) - 1)
		return 1;
	for (int i = 0; i < sizeof(guarded); i++) {
		if (name[i] != guarded[i])
			return 1;
	}
	length = bpf_sysctl_get_new_value(ctx, value, sizeof(value));
	return value[0] == '1' && (length == 1 || (length == 2 && value[1] == '\n'));
}
