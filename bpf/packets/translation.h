/* Carries a steered flow to the broker's network and back. That is a namespace at the other end of
 * a veth pair, so the way there depends on none of the host's routes, bridges or firewall.
 */
#pragma once

#include "packets/flows.h"

/* Where the broker sees a flow come from. It follows from the flow, so no table must keep it. */
static __always_inline struct cf_alias alias_of(const struct cf_flow_key *flow)
{
	return (struct cf_alias){bpf_htonl(CF_FIRST_ALIAS + hash_of_flow(flow) % CF_ALIASES),
				 flow->guest_port, flow->protocol};
}

static __always_inline void *table_of(const struct cf_alias *alias)
{
	return alias->protocol == IPPROTO_UDP ? (void *)&cf_tap_queries : &cf_tap_steered;
}

static __always_inline bool same_flow(const struct cf_flow_key *a, const struct cf_flow_key *b)
{
	return a->network == b->network && a->tap == b->tap && a->ipv6 == b->ipv6 &&
	       a->peer_port == b->peer_port && same_address(&a->guest, &b->guest) &&
	       same_address(&a->peer, &b->peer);
}

static __always_inline struct cf_address on_brokers_side(bool ipv6, __u32 prefix, __be32 address)
{
	return (struct cf_address){{ipv6 ? bpf_htonl(prefix) : address, 0, 0, ipv6 ? address : 0}};
}

/* A packet's ends as they are to be. */
struct ends {
	struct cf_address source;
	struct cf_address destination;
	__be16 source_port;
	__be16 destination_port;
	__u8 macs[2 * ETH_ALEN];
};

__noinline int translate(struct __sk_buff *skb, const struct packet *packet, const struct ends *to)
{
	__u32 checksum, flags;
	__be32 ipv4[2];
	__s64 change;

	if (!packet || !to)
		return false;
	checksum = packet->transport_offset + __builtin_offsetof(struct tcp_header, checksum);
	flags = 0;
	if (packet->flow.protocol == IPPROTO_UDP) {
		checksum =
			packet->transport_offset + __builtin_offsetof(struct udp_header, checksum);
		flags = BPF_F_MARK_MANGLED_0;
	}
	if (packet->flow.ipv6) {
		change = bpf_csum_diff((__be32 *)&packet->frame.ipv6.source, 2 * sizeof(to->source),
				       (__be32 *)&to->source, 2 * sizeof(to->source), 0);
		if (bpf_skb_store_bytes(skb,
					ETH_HLEN + __builtin_offsetof(struct ipv6_header, source),
					&to->source, 2 * sizeof(to->source), 0))
			return false;
	} else {
		ipv4[0] = to->source.words[0];
		ipv4[1] = to->destination.words[0];
		change = bpf_csum_diff((__be32 *)&packet->frame.ipv4.source, sizeof(ipv4), ipv4,
				       sizeof(ipv4), 0);
		if (bpf_skb_store_bytes(skb,
					ETH_HLEN + __builtin_offsetof(struct ipv4_header, source),
					ipv4, sizeof(ipv4), 0) ||
		    bpf_l3_csum_replace(skb,
					ETH_HLEN + __builtin_offsetof(struct ipv4_header, checksum),
					0, change, 0))
			return false;
	}
	return !bpf_l4_csum_replace(skb, checksum, 0, change, flags | BPF_F_PSEUDO_HDR) &&
	       !bpf_l4_csum_replace(skb, checksum, *(const __u32 *)&packet->transport,
				    *(const __u32 *)&to->source_port, flags | sizeof(__u32)) &&
	       !bpf_skb_store_bytes(skb, packet->transport_offset, &to->source_port, sizeof(__u32),
				    0) &&
	       !bpf_skb_store_bytes(skb, 0, to->macs, sizeof(to->macs), 0);
}

__noinline int send_to_broker(struct __sk_buff *skb, const struct scratch *scratch)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const __u64 mac = CF_BROKER_MAC;
	const struct cf_flow_key *flow;
	struct ends to = {};

	if (!scratch || !config)
		return TC_ACT_SHOT;
	flow = &scratch->packet.flow;
	to.source = on_brokers_side(flow->ipv6, CF_ALIAS_PREFIX, alias_of(flow).address);
	to.destination = on_brokers_side(flow->ipv6, CF_BROKER_PREFIX, bpf_htonl(CF_BROKER_IPV4));
	to.source_port = flow->guest_port;
	to.destination_port = bpf_htons(config->proxy_port);
	__builtin_memcpy(to.macs, &mac, ETH_ALEN);
	__builtin_memcpy(to.macs + ETH_ALEN, scratch->packet.frame.source, ETH_ALEN);
	return translate(skb, &scratch->packet, &to) ? bpf_redirect(scratch->tap.to_broker, 0)
						     : TC_ACT_SHOT;
}

/* For a packet from the broker, parsed as one for a guest. The tap's own filter judges it next. */
static __always_inline int return_to_guest(struct __sk_buff *skb, struct scratch *scratch)
{
	const struct cf_flow_key *seen = &scratch->packet.flow, *flow = &scratch->steered.flow;
	const struct cf_alias alias = {seen->ipv6 ? seen->guest.words[3] : seen->guest.words[0],
				       seen->guest_port, seen->protocol};
	const struct cf_steered_flow *steered = bpf_map_lookup_elem(table_of(&alias), &alias);
	struct ends to = {};

	if (!steered)
		return TC_ACT_SHOT;
	scratch->steered.flow = steered->flow;
	__builtin_memcpy(to.macs, steered->macs + ETH_ALEN, ETH_ALEN);
	__builtin_memcpy(to.macs + ETH_ALEN, steered->macs, ETH_ALEN);
	if (flow->network != seen->network || flow->ipv6 != seen->ipv6 ||
	    alias_of(flow).address != alias.address)
		return TC_ACT_SHOT;
	to.source = flow->peer;
	to.destination = flow->guest;
	to.source_port = flow->peer_port;
	to.destination_port = flow->guest_port;
	return translate(skb, &scratch->packet, &to) ? bpf_redirect(flow->tap, 0) : TC_ACT_SHOT;
}
