/* Remembers who opened each flow, and caches its verdict. */
#pragma once

#include "packets/parse.h"
#include "state/bindings.h"

enum flow_kind {
	OUTGOING, /* net:connect judges it, by its peer. */
	INCOMING, /* net:bind does, by the guest's address and port. */
	STEERED,  /* It goes to the broker, and cf_tap_steered has the rest. */
};

struct cf_flow {
	__u64 seal; /* See seal_of. */
	__u64 handle;
	__u64 until;
	__u64 heard; /* Boot time at which the peer's packet was last judged. */
	__u32 kind;  /* A flow_kind. */
	__u32 was_reset;
};

/* A flow that is dropped for room is judged afresh by its next packet. One that a peer
 * opened can't be, so those have a table that no guest fills by connecting out.
 */
CF_MAP(cf_tap_outgoing, LRU_HASH, 0, 65536, struct cf_flow_key, struct cf_flow);
CF_MAP(cf_tap_incoming, LRU_HASH, 0, 32768, struct cf_flow_key, struct cf_flow);
CF_MAP(cf_tap_steered, LRU_HASH, 0, 16384, struct cf_alias, struct cf_steered_flow);
/* Each query is a flow that never ends, and would push idle connections out of the last. */
CF_MAP(cf_tap_queries, LRU_HASH, 0, 4096, struct cf_alias, struct cf_steered_flow);

/* By a flow's key with a datagram's id in place of the ports: those of its first fragment. */
CF_MAP(cf_tap_fragments, LRU_HASH, 0, 4096, struct cf_flow_key, __u32);

/* The end with the lower port is most likely the server's. */
static __always_inline struct cf_flow *find_flow(const struct cf_flow_key *key)
{
	if (bpf_ntohs(key->guest_port) < bpf_ntohs(key->peer_port))
		return bpf_map_lookup_elem(&cf_tap_incoming, key)
			       ?: bpf_map_lookup_elem(&cf_tap_outgoing, key);
	return bpf_map_lookup_elem(&cf_tap_outgoing, key)
		       ?: bpf_map_lookup_elem(&cf_tap_incoming, key);
}

static __always_inline __u64 hash_of_flow(const struct cf_flow_key *key)
{
	const struct cf_host *host = entry_at(&cf_host, 0);
	const __u64 *words = (const __u64 *)key;
	__u64 hash = host ? host->flow_seed : 0;

#pragma unroll
	for (int i = 0; i < sizeof(*key) / sizeof(*words); i++)
		hash = cf_mix(hash, words[i]);
	return hash;
}

/* All that a cached verdict rests on, in one word. Other CPUs change an entry in place, or give it
 * to another flow, and a reader that sees a mix of old and new finds no match.
 */
static __always_inline __u64 seal_of(const struct packet *packet, const struct cf_flow *flow,
				     __u64 sandbox_changed, __u64 taps_changed)
{
	const __u64 of_packet = cf_mix(hash_of_flow(&packet->flow), mac_of_guest(packet));
	const __u64 of_flow = cf_mix(cf_mix(of_packet, flow->handle + flow->kind), flow->until);

	return cf_mix(cf_mix(of_flow, sandbox_changed), taps_changed) | 1;
}

/* Whether the flow goes to its peer directly, and was allowed since the last commit to its sandbox.
 */
static __always_inline bool is_known_to_pass(const struct packet *packet)
{
	const struct cf_host *host = entry_at(&cf_host, 0);
	const struct cf_flow *entry = find_flow(&packet->flow);
	const struct cf_sandbox *sandbox;
	struct cf_flow flow;

	if (!entry || !host)
		return false;
	flow = *entry;
	sandbox = sandbox_by_handle(flow.handle);
	return sandbox && flow.kind != STEERED && !has_passed(flow.until) &&
	       flow.seal == seal_of(packet, &flow, load_acquire(sandbox->changed),
				    load_acquire(host->taps_changed));
}

/* Writes a flow's entry, in whichever table is for its kind. */
__noinline int store_flow(const struct packet *packet, const struct cf_flow *value)
{
	struct cf_flow_key key;
	struct cf_flow flow, *entry;
	void *table;

	if (!packet || !value)
		return 0;
	key = packet->flow; /* Linux 6.1 wants both on our own stack. */
	flow = *value;
	table = flow.kind == INCOMING ? (void *)&cf_tap_incoming : &cf_tap_outgoing;
	bpf_map_delete_elem(flow.kind == INCOMING ? (void *)&cf_tap_outgoing : &cf_tap_incoming,
			    &key);
	entry = bpf_map_lookup_elem(table, &key);
	if (entry)
		*entry = flow;
	else
		bpf_map_update_elem(table, &key, &flow, BPF_NOEXIST);
	return 0;
}

/* A first fragment leaves its ports, and a later one takes them. Returns false if it found none. */
__noinline int follow_fragments(struct packet *packet)
{
	struct cf_flow_key key;
	const __u32 *found;
	__u32 ports;

	if (!packet)
		return false;
	key = packet->flow;
	ports = key.guest_port | (__u32)key.peer_port << 16;
	key.guest_port = packet->fragment_id;
	key.peer_port = packet->fragment_id >> 16;
	key.protocol |= (__u32)packet->from_guest << 8;
	if (packet->kind != LATER_FRAGMENT)
		return !bpf_map_update_elem(&cf_tap_fragments, &key, &ports, BPF_ANY);
	found = bpf_map_lookup_elem(&cf_tap_fragments, &key);
	ports = found ? READ_ONCE(*found) : 0;
	packet->flow.guest_port = ports;
	packet->flow.peer_port = ports >> 16;
	return found != NULL;
}
