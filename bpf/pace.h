/* Keeps each sandbox to its share of the ring and of agent.sock. */
#pragma once

#include "state.h"

/* A sandbox may have this fraction of the ring's free room waiting. However many flood, each leaves
 * some room, and one that has nothing waiting may take any of it.
 */
#define RING_SHARE 4

static __always_inline bool take_turn(__u64 *due, __u64 interval, __u64 burst)
{
	const __u64 now = bpf_ktime_get_boot_ns();
	const __u64 then = READ_ONCE(*due);

	if (then > now + burst)
		return false;
	if (then < now)
		*due = now + interval;
	else
		__sync_fetch_and_add(due, interval);
	return true;
}

/* What a learning sandbox uses is of value only if it is complete, so that has no rate. */
__noinline int may_record(const struct cf_tag *tag, __u64 bytes, __u32 is_denial)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_sandbox *sandbox = tag ? sandbox_of(tag) : NULL;
	const __u64 consumed = bpf_ringbuf_query(&cf_denials, BPF_RB_CONS_POS);
	const __u64 produced = bpf_ringbuf_query(&cf_denials, BPF_RB_PROD_POS);
	const __u64 size = bpf_ringbuf_query(&cf_denials, BPF_RB_RING_SIZE);
	const __u64 room = produced - consumed < size ? size - (produced - consumed) : 0;
	__u64 queued, until;

	if (!sandbox || !config)
		return true;
	until = READ_ONCE(sandbox->pace.queued_until);
	queued = until > consumed ? READ_ONCE(sandbox->pace.queued) : 0;
	if (queued > until - consumed)
		queued = until - consumed;
	bytes += BPF_RINGBUF_HDR_SZ;
	if (bytes > room || (queued && queued + bytes > (is_denial ? room / RING_SHARE : room)))
		return false;
	if (is_denial &&
	    !take_turn(&sandbox->pace.record_due, config->records.interval, config->records.burst))
		return false;
	sandbox->pace.queued = queued + bytes;
	sandbox->pace.queued_until = produced + bytes;
	return true;
}

/* The daemon can't tell callers apart until it has accepted them, so it can't guard its backlog. */
__noinline int may_call_daemon(const struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_sandbox *sandbox = tag ? sandbox_of(tag) : NULL;
	struct cf_sandbox *family;

	if (!sandbox || !config ||
	    !take_turn(&sandbox->pace.connect_due, config->connects.interval,
		       config->connects.burst))
		return false;
	family = sandbox->family ? entry_at(&cf_sandboxes, sandbox->family) : NULL;
	return !family ||
	       take_turn(&family->pace.family_connect_due,
			 config->connects.interval / CF_FAMILY_SHARE, config->connects.burst);
}
