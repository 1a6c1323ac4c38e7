/* Reads a frame's headers, and says which flow it belongs to. Whatever could make the kernel or a
 * peer read them differently is a fault.
 */
#pragma once

#include "packets/headers.h"

#define CHECKSUM_PARTIAL 3

#define ICMP_ECHO_REPLY 0
#define ICMP_UNREACHABLE 3
#define ICMP_ECHO 8
#define ICMP_TIME_EXCEEDED 11
#define ICMP_PARAMETER_PROBLEM 12
#define ICMPV6_UNREACHABLE 1
#define ICMPV6_LAST_ERROR 4
#define ICMPV6_ECHO 128
#define ICMPV6_ECHO_REPLY 129
#define MLD_QUERY 130
#define MLD_REPORT 131
#define MLD_DONE 132
#define ROUTER_SOLICITATION 133
#define NEIGHBOUR_SOLICITATION 135
#define NEIGHBOUR_ADVERTISEMENT 136
#define REDIRECT 137
#define MLD2_REPORT 143

static __always_inline bool fail(struct packet *packet, enum cf_packet_fault fault, __u32 detail)
{
	packet->fault = fault;
	packet->detail = detail;
	return false;
}

/* Copies as much as the frame has, up to `most`. */
static __always_inline bool load_up_to(struct __sk_buff *skb, __u32 offset, void *to,
				       const __u32 most)
{
	__u64 last = skb->len - offset - 1; /* The verifier must see that it copies some. */

	if (skb->len <= offset)
		return false;
	barrier_var(last);
	if (last >= most)
		last = most - 1;
	barrier_var(last);
	return !bpf_skb_load_bytes(skb, offset, to, last + 1);
}

static __always_inline void set_addresses(struct packet *packet, const struct cf_address *source,
					  const struct cf_address *destination, bool from_guest)
{
	*(from_guest ? &packet->flow.guest : &packet->flow.peer) = *source;
	*(from_guest ? &packet->flow.peer : &packet->flow.guest) = *destination;
}

static __always_inline void set_ipv4_addresses(struct packet *packet, const struct ipv4_header *ip,
					       bool from_guest)
{
	packet->flow.guest = (struct cf_address){{from_guest ? ip->source : ip->destination}};
	packet->flow.peer = (struct cf_address){{from_guest ? ip->destination : ip->source}};
}

static __always_inline bool is_icmp(const struct cf_flow_key *flow)
{
	return flow->protocol == (flow->ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP);
}

static __always_inline void set_ports(struct cf_flow_key *flow, const union ports *ports,
				      bool from_guest)
{
	if (is_icmp(flow)) {
		flow->guest_port = ports->icmp.id;
		flow->peer_port = 0;
		return;
	}
	flow->guest_port = from_guest ? ports->udp.source : ports->udp.destination;
	flow->peer_port = from_guest ? ports->udp.destination : ports->udp.source;
}

/* With segmentation offload, a length of 0 stands for more than the field holds. */
static __always_inline bool set_payload(struct packet *packet, const struct __sk_buff *skb,
					__u32 length, __u32 of_headers)
{
	const __u32 present = skb->len - packet->transport_offset;

	packet->payload_bytes = !length && skb->gso_size ? present : length - of_headers;
	return packet->payload_bytes <= present || fail(packet, CF_MALFORMED, 0);
}

static __always_inline bool parse_ipv4(struct packet *packet, const struct __sk_buff *skb)
{
	const struct ipv4_header *ip = &packet->frame.ipv4;
	const __u16 fragment = bpf_ntohs(ip->fragment);

	packet->transport_offset = ETH_HLEN + sizeof(*ip);
	if (skb->len < packet->transport_offset || ip->version_and_length >> 4 != 4)
		return fail(packet, CF_MALFORMED, 0);
	if (ip->version_and_length != PLAIN_IPV4)
		return fail(packet,
			    ip->version_and_length > PLAIN_IPV4 ? CF_IP_OPTIONS : CF_MALFORMED, 0);
	set_ipv4_addresses(packet, ip, packet->from_guest);
	packet->flow.protocol = ip->protocol;
	packet->is_fragment = (fragment & (IPV4_MORE_FRAGMENTS | IPV4_OFFSET)) != 0;
	packet->fragment_id = ip->id;
	if (fragment & IPV4_OFFSET)
		packet->kind = LATER_FRAGMENT;
	return set_payload(packet, skb, bpf_ntohs(ip->length), sizeof(*ip));
}

/* It would be judged as IPv4, and routed as IPv6. */
static __always_inline bool is_mapped(const struct cf_address *address)
{
	return !(address->words[0] | address->words[1]) && address->words[2] == bpf_htonl(0xffff);
}

static __always_inline bool is_listener_message(__u8 type)
{
	return (type >= MLD_QUERY && type <= MLD_DONE) || type == MLD2_REPORT;
}

/* Of the extension headers it takes only a fragment's, and the one that MLD needs. */
static __always_inline bool parse_ipv6(struct packet *packet, const struct __sk_buff *skb)
{
	const struct ipv6_header *ip = &packet->frame.ipv6;
	const struct ipv6_extension *extension = &packet->frame.extension;
	const bool is_extended = ip->protocol == IPV6_FRAGMENT || ip->protocol == HOP_BY_HOP;
	const __u32 extended_by = is_extended ? EXTENSION_BYTES : 0;

	packet->flow.ipv6 = true;
	packet->transport_offset = ETH_HLEN + sizeof(*ip) + extended_by;
	if (skb->len < packet->transport_offset || ip->version >> 4 != 6 ||
	    is_mapped(&ip->source) || is_mapped(&ip->destination))
		return fail(packet, CF_MALFORMED, 0);
	set_addresses(packet, &ip->source, &ip->destination, packet->from_guest);
	packet->flow.protocol = is_extended ? extension->protocol : ip->protocol;
	if (ip->protocol == HOP_BY_HOP && (extension->length || !is_icmp(&packet->flow)))
		return fail(packet, CF_OTHER_PROTOCOL, HOP_BY_HOP);
	packet->is_fragment = ip->protocol == IPV6_FRAGMENT;
	packet->fragment_id = extension->id;
	if (packet->is_fragment && bpf_ntohs(extension->fragment) & IPV6_OFFSET)
		packet->kind = LATER_FRAGMENT;
	return set_payload(packet, skb, bpf_ntohs(ip->payload_length), extended_by);
}

static __always_inline bool parse_icmp(struct packet *packet)
{
	const __u8 type = packet->transport.icmp.header.type;
	const bool ipv6 = packet->flow.ipv6;

	if (ipv6 && packet->frame.ipv6.protocol == HOP_BY_HOP && !is_listener_message(type))
		return fail(packet, CF_OTHER_PROTOCOL, HOP_BY_HOP);
	packet->opens = type == (ipv6 ? ICMPV6_ECHO : ICMP_ECHO);
	if (packet->opens || type == (ipv6 ? ICMPV6_ECHO_REPLY : ICMP_ECHO_REPLY))
		return true;
	if (ipv6 ? type >= ICMPV6_UNREACHABLE && type <= ICMPV6_LAST_ERROR
		 : type == ICMP_UNREACHABLE || type == ICMP_TIME_EXCEEDED ||
			    type == ICMP_PARAMETER_PROBLEM)
		packet->kind = ICMP_ERROR;
	else if (ipv6 && ((type >= MLD_QUERY && type <= REDIRECT) || type == MLD2_REPORT))
		packet->kind = DISCOVERY;
	else
		return fail(packet, CF_OTHER_ICMP, type);
	return !packet->is_fragment || fail(packet, CF_STRAY_FRAGMENT, 0);
}

/* A guest says where its checksum is to be written, after the filters. That could be on a port. */
static __always_inline bool checksum_spares_headers(const struct packet *packet,
						    const struct sk_buff *buffer)
{
	const __u32 place = BPF_CORE_READ(buffer, csum);
	const int offset = (place & 0xffff) + (place >> 16) - BPF_CORE_READ(buffer, mac_header) -
			   packet->transport_offset;

	if (packet->is_fragment)
		return false;
	if (packet->flow.protocol == IPPROTO_TCP)
		return offset >= (int)__builtin_offsetof(struct tcp_header, checksum);
	return packet->flow.protocol == IPPROTO_UDP &&
	       offset >= (int)__builtin_offsetof(struct udp_header, checksum);
}

/* A later fragment could replace TCP's flags, and no stack fragments TCP. */
static __always_inline bool parse_transport(struct packet *packet, struct __sk_buff *skb)
{
	const __u32 protocol = packet->flow.protocol;
	const bool is_tcp = protocol == IPPROTO_TCP;
	union transport *transport = &packet->transport;

	if (!is_tcp && protocol != IPPROTO_UDP && !is_icmp(&packet->flow))
		return fail(packet, CF_OTHER_PROTOCOL, protocol);
	if (is_tcp && packet->is_fragment)
		return fail(packet, CF_STRAY_FRAGMENT, 0);
	if (packet->kind == LATER_FRAGMENT)
		return true;
	if (packet->payload_bytes < (is_tcp ? sizeof(transport->tcp) : sizeof(transport->ports)) ||
	    !load_up_to(skb, packet->transport_offset, transport, sizeof(*transport)))
		return fail(packet, CF_MALFORMED, 0);
	set_ports(&packet->flow, &transport->ports, packet->from_guest);
	packet->opens = is_tcp && (transport->tcp.flags & (TCP_SYN | TCP_ACK)) == TCP_SYN;
	return !is_icmp(&packet->flow) || parse_icmp(packet);
}

static __always_inline bool parse_arp(struct packet *packet, const struct __sk_buff *skb)
{
	const struct arp_message *arp = &packet->frame.arp;
	const __u64 ethernet_and_ipv4 = 0x040600080100;

	packet->kind = ARP;
	packet->flow.guest = packet->flow.peer = (struct cf_address){};
	__builtin_memcpy(&packet->flow.guest, arp->sender, sizeof(arp->sender));
	return (skb->len >= ETH_HLEN + sizeof(*arp) && mac_at(arp->format) == ethernet_and_ipv4) ||
	       fail(packet, CF_MALFORMED, 0);
}

/* With vhost-net's zero copy, all but the linear part of a frame is still the guest's memory. */
static __always_inline bool keep_headers_from_guest(struct __sk_buff *skb)
{
	const __u32 longest = ETH_HLEN + sizeof(struct tcp_header) +
			      (skb->protocol == bpf_htons(ETH_P_IP) ? sizeof(struct ipv4_header)
								    : sizeof(struct ipv6_header));
	const __u32 needed = skb->len < longest ? skb->len : longest;

	return (void *)(long)skb->data + longest <= (void *)(long)skb->data_end ||
	       !bpf_skb_pull_data(skb, needed);
}

/* Returns false if it has set a fault. The flow's network and tap are set either way. */
static __always_inline bool parse(struct scratch *scratch, struct __sk_buff *skb, bool from_guest)
{
	const struct sk_buff *buffer = (const struct sk_buff *)number_of(&scratch->tag, skb);
	struct packet *packet = &scratch->packet;
	__u16 type;

	packet->flow.network = BPF_CORE_READ(buffer, dev, nd_net.net, net_cookie);
	packet->flow.tap = skb->ifindex;
	packet->flow.ipv6 = packet->opens = packet->is_fragment = false;
	packet->from_guest = from_guest;
	packet->kind = OF_FLOW;
	packet->fault = CF_SOUND;
	if ((from_guest && !keep_headers_from_guest(skb)) || skb->len < ETH_HLEN ||
	    !load_up_to(skb, 0, packet->frame.destination,
			sizeof(packet->frame) - sizeof(packet->frame.padding)))
		return fail(packet, CF_MALFORMED, 0);
	type = bpf_ntohs(packet->frame.type);
	if (skb->vlan_present || type == ETH_P_8021Q || type == ETH_P_8021AD)
		return fail(packet, CF_TAGGED, 0);
	if (type != ETH_P_IP && type != ETH_P_IPV6 && type != ETH_P_ARP)
		return fail(packet, CF_OTHER_FRAME, type);
	packet->is_partial =
		from_guest && BPF_CORE_READ_BITFIELD_PROBED(buffer, ip_summed) == CHECKSUM_PARTIAL;
	if (type == ETH_P_ARP)
		return packet->is_partial ? fail(packet, CF_MALFORMED, 0) : parse_arp(packet, skb);
	if (!(type == ETH_P_IP ? parse_ipv4(packet, skb) : parse_ipv6(packet, skb)) ||
	    !parse_transport(packet, skb))
		return false;
	/* Segmentation offload would number its pieces from 0, and so make new ports of its data.
	 */
	if (from_guest && packet->is_fragment && skb->gso_size)
		return fail(packet, CF_STRAY_FRAGMENT, 0);
	return !packet->is_partial || checksum_spares_headers(packet, buffer) ||
	       fail(packet, CF_MALFORMED, 0);
}

/* Makes an ICMP error's flow that of the packet which it quotes, and which went the other way. */
__noinline int parse_quote(struct packet *packet)
{
	const struct icmp_message *message;
	struct cf_address guest, peer;
	bool from_guest;

	if (!packet)
		return false;
	message = &packet->transport.icmp;
	guest = packet->flow.guest;
	peer = packet->flow.peer;
	from_guest = packet->from_guest;
	if (packet->flow.ipv6) {
		if (packet->payload_bytes < sizeof(message->header) + sizeof(message->ipv6))
			return false;
		set_addresses(packet, &message->ipv6.ip.source, &message->ipv6.ip.destination,
			      !from_guest);
		packet->flow.protocol = message->ipv6.ip.protocol;
		set_ports(&packet->flow, &message->ipv6.ports, !from_guest);
	} else {
		if (packet->payload_bytes < sizeof(message->header) + sizeof(message->ipv4) ||
		    message->ipv4.ip.version_and_length != PLAIN_IPV4)
			return false;
		set_ipv4_addresses(packet, &message->ipv4.ip, !from_guest);
		packet->flow.protocol = message->ipv4.ip.protocol;
		set_ports(&packet->flow, &message->ipv4.ports, !from_guest);
	}
	/* Any router may send one to the guest. The guest may send one only to the flow's peer. */
	return same_address(&guest, &packet->flow.guest) &&
	       (!from_guest || same_address(&peer, &packet->flow.peer));
}
