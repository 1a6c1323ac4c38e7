/* Watches the kernel's own audit events for a sandbox: seccomp refusals, and crashes. */
#pragma once

#include "report/records.h"
#include "state/bindings.h"

#define SECCOMP_RET_ERRNO 0x00050000U

#define SECOND 1000000000ULL
#define HOST_LOG_RATE ((struct cf_rate){SECOND, 200 * SECOND})
#define ALERT_RATE ((struct cf_rate){SECOND / 100, 0})

/* During a restart the earlier daemon's copies of these programs run too, and must record nothing.
 */
static __always_inline bool is_recorder(void *ctx)
{
	const struct cf_config *config = entry_at(&cf_config, 0);

	return config && config->recorder == bpf_get_attach_cookie(ctx);
}

/* Each of these events also writes to the host's audit log, which no hook can stop. Beyond a rate,
 * the daemon has Linux audit drop them.
 */
static __always_inline void limit_host_log(void)
{
	struct cf_host *host = entry_at(&cf_host, 0);
	__u32 uid = bpf_get_current_uid_gid();

	if (host && !within_rate(HOST_LOG_RATE, &host->host_log_due) &&
	    within_rate(ALERT_RATE, &host->alert_due))
		bpf_ringbuf_output(&cf_log_floods, &uid, sizeof(uid), 0);
}

/* ENOSYS and EINVAL are left out: they only tell a program to fall back. */
SEC("fentry/audit_seccomp")
int BPF_PROG(cf_filter_refusal, unsigned long number, long signal, int action)
{
	struct cf_tag *tag = current_tag();

	if (!tag || !is_recorder(ctx))
		return 0;
	limit_host_log();
	if (action != SECCOMP_RET_ERRNO || SYSCALL_RESULT(own_registers()) != -EPERM)
		return 0;
	open_query(tag);
	set_object(tag, CF_OBJECT_SYSCALL, number, 0, 0);
	tag->query.cls = CF_NO_CLASS;
	tag->query.reason = CF_SYSCALL_NOT_ALLOWED;
	write_record(tag, cf_errno_for(CF_SYSCALL_NOT_ALLOWED));
	return 0;
}

SEC("fentry/audit_core_dumps")
int BPF_PROG(cf_crash)
{
	if (current_tag() && is_recorder(ctx))
		limit_host_log();
	return 0;
}
