/* Limits each sandbox's denial records, in rate and in ring space, and its calls to the daemon. */
#pragma once

#include "state/tables.h"

/* A sandbox's unread records may take 1 / RING_SHARE of the ring's free room, so some is left
 * however many sandboxes flood it. A sandbox with no unread record may take any of it.
 */
#define RING_SHARE 4
#define FAMILY_RING_SHARE 2

static __always_inline bool within_rate(struct cf_rate rate, __u64 *due)
{
	return cf_rate_admit(rate, due, bpf_ktime_get_boot_ns());
}

static __always_inline struct cf_rate_state *family_rates_of(const struct cf_sandbox *sandbox)
{
	struct cf_sandbox *top = sandbox->family ? entry_at(&cf_sandboxes, sandbox->family) : NULL;

	return top ? &top->family_rates : NULL;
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

__noinline int may_add_history(__u32 slot, __u32 family_slot)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_account *own = entry_at(&cf_accounts, slot);
	struct cf_account *family = entry_at(&cf_accounts, family_slot);
	struct cf_rate rate;

	if (!config || !own || !family)
		return true;
	rate = cf_history_rate(config->records);
	return within_rate(rate, &own->history_due) &&
	       (!family_slot || within_rate(cf_family_rate(rate), &family->family_history_due));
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
	queued = queued_by(&sandbox->rates, consumed);
	if (bytes > room || !fits(queued, bytes, is_denial ? room / RING_SHARE : room) ||
	    (is_denial && !within_rate(config->records, &sandbox->rates.record_due)) ||
	    (is_denial && !may_add_history(tag->slot, sandbox->family)))
		return false;
	family = family_rates_of(sandbox);
	if (family) {
		if (!fits(queued_by(family, consumed), bytes, room / FAMILY_RING_SHARE) ||
		    !within_rate(cf_family_rate(config->records), &family->record_due))
			return false;
		family->queued = queued_by(family, consumed) + bytes;
		family->queued_until = produced + bytes;
	}
	sandbox->rates.queued = queued + bytes;
	sandbox->rates.queued_until = produced + bytes;
	return true;
}

/* The daemon can't tell callers apart until it has accepted them, so it can't guard its backlog. */
__noinline int may_connect_to_daemon(const struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_sandbox *sandbox = tag ? sandbox_of(tag) : NULL;
	struct cf_rate_state *family;

	if (!sandbox || !config || !within_rate(config->connects, &sandbox->rates.connect_due))
		return false;
	family = family_rates_of(sandbox);
	return !family || within_rate(cf_family_rate(config->connects), &family->connect_due);
}

/* Nor can it guard the broker's. */
__noinline int may_use_broker(const struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const struct cf_sandbox *sandbox = tag ? sandbox_of(tag) : NULL;
	struct cf_broker_rates *rates = tag ? entry_at(&cf_broker_rates, tag->slot) : NULL;

	if (!sandbox || !config || !rates ||
	    !within_rate(cf_broker_rate(config->connects), &rates->due))
		return false;
	if (!sandbox->family)
		return true;
	rates = entry_at(&cf_broker_rates, sandbox->family);
	return rates &&
	       within_rate(cf_family_rate(cf_broker_rate(config->connects)), &rates->family_due);
}
