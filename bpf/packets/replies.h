/* Turns a denied packet into a TCP reset or an ICMP error, so that its sender does not wait. */
#pragma once

#include "packets/parse.h"

#define REPLY_HOPS 64
#define ICMP_PROHIBITED 13
#define ICMPV6_PROHIBITED 1

/* A reply passes the filter of the other direction with this mark. No guest can mark a packet. */
static __always_inline __u32 mark_of_replies(void)
{
	const struct cf_host *host = entry_at(&cf_host, 0);

	return host ? cf_mix(host->flow_seed, 0) | 1 : 1;
}

static __always_inline __u32 add_to_sum(__u32 sum, const void *words, const __u32 bytes)
{
	return bpf_csum_diff(NULL, 0, (__be32 *)words, bytes, sum);
}

static __always_inline __u16 fold(__u32 sum)
{
	sum = (sum & 0xffff) + (sum >> 16);
	return sum + (sum >> 16);
}

/* Writes the reply's Ethernet and IP headers, and returns the sum of its pseudo-header. */
__noinline __u32 address_reply(struct scratch *scratch, __u32 turns_back, __u32 protocol,
			       __u32 payload_bytes)
{
	const __be32 rest = bpf_htonl(protocol << 16 | payload_bytes);
	const struct frame *denied;
	struct frame *reply;

	if (!scratch)
		return 0;
	denied = &scratch->packet.frame;
	reply = &scratch->reply.frame;
	__builtin_memcpy(reply->destination, turns_back ? denied->source : denied->destination,
			 ETH_ALEN);
	__builtin_memcpy(reply->source, turns_back ? denied->destination : denied->source,
			 ETH_ALEN);
	reply->type = denied->type;
	if (scratch->packet.flow.ipv6) {
		reply->ipv6 = (struct ipv6_header){
			6 << 4, {}, bpf_htons(payload_bytes), protocol, REPLY_HOPS};
		*(turns_back ? &reply->ipv6.destination : &reply->ipv6.source) =
			denied->ipv6.source;
		*(turns_back ? &reply->ipv6.source : &reply->ipv6.destination) =
			denied->ipv6.destination;
		return add_to_sum(add_to_sum(0, &rest, sizeof(rest)), &reply->ipv6.source,
				  2 * sizeof(reply->ipv6.source));
	}
	reply->ipv4 = (struct ipv4_header){
		.version_and_length = PLAIN_IPV4,
		.length = bpf_htons(sizeof(reply->ipv4) + payload_bytes),
		.hops = REPLY_HOPS,
		.protocol = protocol,
		.source = turns_back ? denied->ipv4.destination : denied->ipv4.source,
		.destination = turns_back ? denied->ipv4.source : denied->ipv4.destination,
	};
	reply->ipv4.checksum = ~fold(add_to_sum(0, &reply->ipv4, sizeof(reply->ipv4)));
	return add_to_sum(add_to_sum(0, &rest, sizeof(rest)), &reply->ipv4.source,
			  2 * sizeof(reply->ipv4.source));
}

static __always_inline bool replace_frame(struct __sk_buff *skb, const struct scratch *scratch,
					  const __u32 ip_bytes, const __u32 payload_bytes)
{
	const __u32 offset = ETH_HLEN + ip_bytes;

	return !bpf_skb_change_tail(skb, offset + payload_bytes, 0) &&
	       !bpf_skb_store_bytes(skb, 0, scratch->reply.frame.destination, offset, 0) &&
	       !bpf_skb_store_bytes(skb, offset, &scratch->reply.transport, payload_bytes, 0);
}

static __always_inline int turn_back(struct __sk_buff *skb, const struct packet *packet)
{
	skb->mark = mark_of_replies();
	return bpf_redirect(skb->ifindex, packet->from_guest ? 0 : BPF_F_INGRESS);
}

/* Resets the sender's end of the connection, or with `turns_back` off the receiver's. */
__noinline int send_reset(struct __sk_buff *skb, struct scratch *scratch, __u32 turns_back)
{
	const struct sk_buff *buffer;
	const struct tcp_header *denied;
	struct tcp_header *reset;
	__u32 sum;

	if (!scratch)
		return TC_ACT_SHOT;
	denied = &scratch->packet.transport.tcp;
	reset = &scratch->reply.transport.tcp;
	*reset = (struct tcp_header){denied->source, denied->destination, denied->sequence,
				     .length = sizeof(*reset) / 4 << 4, .flags = TCP_RST};
	if (turns_back) {
		reset->source = denied->destination;
		reset->destination = denied->source;
		reset->sequence = denied->flags & TCP_ACK ? denied->acknowledged : 0;
	}
	if (turns_back && !(denied->flags & TCP_ACK)) {
		reset->flags |= TCP_ACK;
		reset->acknowledged = bpf_htonl(bpf_ntohl(denied->sequence) + 1);
	}
	sum = address_reply(scratch, turns_back, IPPROTO_TCP, sizeof(*reset));
	buffer = (const struct sk_buff *)number_of(&scratch->tag, skb);
	reset->checksum = BPF_CORE_READ_BITFIELD_PROBED(buffer, ip_summed) == CHECKSUM_PARTIAL
				  ? fold(sum)
				  : ~fold(add_to_sum(sum, reset, sizeof(*reset)));
	if (scratch->packet.flow.ipv6
		    ? !replace_frame(skb, scratch, sizeof(struct ipv6_header), sizeof(*reset))
		    : !replace_frame(skb, scratch, sizeof(struct ipv4_header), sizeof(*reset)))
		return TC_ACT_SHOT;
	return turns_back ? turn_back(skb, &scratch->packet) : TC_ACT_UNSPEC;
}

/* If a device is to finish the datagram's checksum, it adds a zero to an unused field of this. */
__noinline int send_prohibited(struct __sk_buff *skb, struct scratch *scratch)
{
	const __u32 ipv4_bytes = sizeof(struct icmp_header) + sizeof(struct ipv4_quote);
	const __u32 ipv6_bytes = sizeof(struct icmp_header) + sizeof(struct ipv6_quote);
	const struct packet *packet;
	struct icmp_message *error;
	bool replaced;

	if (!scratch || scratch->packet.is_fragment)
		return TC_ACT_SHOT;
	packet = &scratch->packet;
	error = &scratch->reply.transport.icmp;
	if (packet->flow.ipv6) {
		error->header = (struct icmp_header){ICMPV6_UNREACHABLE, ICMPV6_PROHIBITED};
		error->ipv6.ip = packet->frame.ipv6;
		error->ipv6.ports = packet->transport.ports;
		error->header.checksum =
			~fold(add_to_sum(address_reply(scratch, true, IPPROTO_ICMPV6, ipv6_bytes),
					 error, ipv6_bytes));
		replaced = replace_frame(skb, scratch, sizeof(struct ipv6_header), ipv6_bytes);
	} else {
		error->header = (struct icmp_header){ICMP_UNREACHABLE, ICMP_PROHIBITED};
		error->ipv4.ip = packet->frame.ipv4;
		error->ipv4.ports = packet->transport.ports;
		error->header.checksum = ~fold(add_to_sum(0, error, ipv4_bytes));
		address_reply(scratch, true, IPPROTO_ICMP, ipv4_bytes);
		replaced = replace_frame(skb, scratch, sizeof(struct ipv4_header), ipv4_bytes);
	}
	return replaced ? turn_back(skb, packet) : TC_ACT_SHOT;
}
