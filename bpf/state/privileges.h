/* A task's Linux capabilities, which this project calls privileges. */
#pragma once

#include "state/tables.h"

#define CAP_NET_ADMIN 12
#define CAP_SYS_ADMIN 21

/* All of them, if they can't be read. */
static __always_inline __u64 privileges_at(const void *set)
{
	__u64 privileges;

	return bpf_probe_read_kernel(&privileges, sizeof(privileges), set) ? ~0ULL : privileges;
}

static __always_inline const struct cred *own_cred(void)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();

	return BPF_CORE_READ(task, cred);
}

static __always_inline __u64 own_privileges(void)
{
	return privileges_at(&own_cred()->cap_permitted);
}
