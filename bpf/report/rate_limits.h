/* Limits each sandbox's denial records, in rate and in ring space, and its calls to the daemon. */
#pragma once

#include "state/tables.h"

/* A sandbox's unread records may take 1 / RING_SHARE of the ring's free room, so some is left
 * however many sandboxes flood it. A sandbox with no unread record may take any of it.
 */
#define RING_SHARE 4
#define FAMILY_RING_SHARE 2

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

static __always_inline struct cf_rate_state *family_rates_of(const struct cf_sandbox *sandbox)
{
	struct cf_sandbox *top = sandbox->family ? entry_at(&cf_sandboxes, sandbox->family) : NULL;

	return top ? &top->family_pace : NULL;
}

static __always_inline __u64 queued_by(const struct cf_rate_state *rates, __u64 consumed)
{
	const __u64 until = READ_ONCE(rates->queued_until);
	const __u64 queued = until > consumed ? READ_ONCE(rates->queued) : 0;

	return queued < until - consumed ? queued : until - consumed;
}

static __always_inline bool fits(__u64 queued, __u64 bytes, __u64 share)
{
	return !queued || queued + bytes <= share;
}

/* The rate over hours, which keeps a flood from rotating the log's history away. */
__noinline int may_add_history(__u32 slot, __u32 family_slot)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_account *own = entry_at(&cf_accounts, slot);
	struct cf_account *family = entry_at(&cf_accounts, family_slot);
	__u64 interval, burst;

	if (!config || !own || !family)
		return true;
	interval = config->records.interval * CF_HISTORY_INTERVALS;
	burst = config->records.burst * CF_HISTORY_BURSTS;
	return take_turn(&own->history_due, interval, burst) &&
	       (!family_slot ||
		take_turn(&family->family_history_due, interval / CF_FAMILY_SHARE, burst));
}

/* A learning sandbox's records are of value only if they are complete, so they have no rate. */
__noinline int may_record(const struct cf_tag *tag, __u64 bytes, __u32 is_denial)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_sandbox *sandbox = tag ? sandbox_of(tag) : NULL;
	const __u64 consumed = bpf_ringbuf_query(&cf_denials, BPF_RB_CONS_POS);
	const __u64 produced = bpf_ringbuf_query(&cf_denials, BPF_RB_PROD_POS);
	const __u64 size = bpf_ringbuf_query(&cf_denials, BPF_RB_RING_SIZE);
	const __u64 room = produced - consumed < size ? size - (produced - consumed) : 0;
	struct cf_rate_state *family;
	__u64 queued;

	if (!tag || !sandbox || !config)
		return true;
	bytes += BPF_RINGBUF_HDR_SZ;
	queued = queued_by(&sandbox->pace, consumed);
	if (bytes > room || !fits(queued, bytes, is_denial ? room / RING_SHARE : room) ||
	    (is_denial && !take_turn(&sandbox->pace.record_due, config->records.interval,
				     config->records.burst)) ||
	    (is_denial && !may_add_history(tag->slot, sandbox->family)))
		return false;
	family = family_rates_of(sandbox);
	if (family) {
		if (!fits(queued_by(family, consumed), bytes, room / FAMILY_RING_SHARE) ||
		    !take_turn(&family->record_due, config->records.interval / CF_FAMILY_SHARE,
			       config->records.burst))
			return false;
		family->queued = queued_by(family, consumed) + bytes;
		family->queued_until = produced + bytes;
	}
	sandbox->pace.queued = queued + bytes;
	sandbox->pace.queued_until = produced + bytes;
	return true;
}

/* The daemon can't tell callers apart until it has accepted them, so it can't guard its backlog. */
__noinline int may_connect_to_daemon(const struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_sandbox *sandbox = tag ? sandbox_of(tag) : NULL;
	struct cf_rate_state *family;

	if (!sandbox || !config ||
	    !take_turn(&sandbox->pace.connect_due, config->connects.interval,
		       config->connects.burst))
		return false;
	family = family_rates_of(sandbox);
	return !family ||
	       take_turn(&family->connect_due, config->connects.interval / CF_FAMILY_SHARE,
			 config->connects.burst);
}
