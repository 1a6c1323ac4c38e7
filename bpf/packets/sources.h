/* Finds a packet's tap, and whose its addresses are. Judges what a guest needs in order to be on
 * the link at all, which takes no capability: ARP, neighbour discovery and DHCP.
 */
#pragma once

#include "packets/parse.h"

#define DHCP_SERVER 67
#define DHCP_CLIENT 68
#define DHCPV6_CLIENT 546
#define DHCPV6_SERVER 547

/* The longest frame of ARP or of a solicitation, with room for options. */
#define LONGEST_ON_LINK 160

static __always_inline __u32 mask_of_word(int prefix)
{
	if (prefix <= 0)
		return 0;
	return prefix >= 32 ? ~0U : bpf_htonl(~(~0U >> prefix));
}

__noinline __u32 roles_in(const struct cf_tap_range *range, const struct cf_address *address)
{
	__u32 differences = 0;

	if (!range || !address)
		return 0;
	for (int i = 0; i < 4; i++)
		differences |= (address->words[i] ^ range->address.words[i]) &
			       mask_of_word(range->prefix - 32 * i);
	return differences ? 0 : range->roles;
}

struct range_search {
	struct scratch *scratch;
	const struct cf_tap *tap;
};

static long match_range(__u32 index, struct range_search *search)
{
	const struct cf_tap_range *range = &search->tap->ranges[index % CF_TAP_RANGES];
	const struct packet *packet = &search->scratch->packet;
	struct tap_facts *facts = &search->scratch->tap;

	if (range->ipv6 == packet->flow.ipv6) {
		facts->guest_roles |= roles_in(range, &packet->flow.guest);
		facts->peer_roles |= roles_in(range, &packet->flow.peer);
		facts->target_roles |= roles_in(range, &packet->transport.icmp.target);
	}
	return range->roles ? 0 : 1;
}

/* Fills in scratch->tap. Returns false if the entry changed meanwhile, and so may be another tap's.
 */
__noinline int read_tap(struct scratch *scratch)
{
	const struct cf_host *host = entry_at(&cf_host, 0);
	struct range_search search = {scratch};
	struct cf_tap_key key = {};

	if (!scratch || !host)
		return false;
	key.network = scratch->packet.flow.network;
	key.index = scratch->packet.flow.tap;
	scratch->tap = (struct tap_facts){load_acquire(host->taps_changed)};
	search.tap = bpf_map_lookup_elem(&cf_taps, &key);
	if (!search.tap)
		return true;
	scratch->tap.handle = search.tap->handle;
	scratch->tap.mac = search.tap->mac;
	scratch->tap.to_broker = search.tap->to_broker;
	bpf_loop(CF_TAP_RANGES, match_range, &search, 0);
	read_barrier();
	return bpf_map_lookup_elem(&cf_taps, &key) == search.tap &&
	       load_acquire(host->taps_changed) == scratch->tap.changed;
}

static __always_inline bool is_guests(__u32 roles)
{
	return (roles & (CF_OF_GUEST | CF_OF_HOST)) == CF_OF_GUEST;
}

/* Whether a packet for the peer stays on the link. */
static __always_inline bool is_peer_on_link(const struct scratch *scratch)
{
	const struct cf_flow_key *flow = &scratch->packet.flow;
	const __u32 start = bpf_ntohl(flow->peer.words[0]);

	return scratch->tap.peer_roles & (CF_ON_LINK | CF_OF_HOST) ||
	       (flow->ipv6 ? start >> 16 == 0xff02 || start == 0xfe800000 : start == ~0U);
}

/* A client may broadcast, and renew its lease with a server on the link. */
static __always_inline bool is_dhcp(const struct scratch *scratch)
{
	const struct packet *packet = &scratch->packet;
	const struct cf_flow_key *flow = &packet->flow;

	return packet->kind == OF_FLOW && flow->protocol == IPPROTO_UDP && !packet->is_fragment &&
	       flow->guest_port == bpf_htons(flow->ipv6 ? DHCPV6_CLIENT : DHCP_CLIENT) &&
	       flow->peer_port == bpf_htons(flow->ipv6 ? DHCPV6_SERVER : DHCP_SERVER) &&
	       is_peer_on_link(scratch);
}

static __always_inline bool is_link_upkeep(const struct scratch *scratch)
{
	return scratch->packet.kind == ARP || scratch->packet.kind == DISCOVERY || is_dhcp(scratch);
}

/* A guest is no router, and answers only for its own addresses. */
static __always_inline bool check_discovery(struct scratch *scratch, __u32 frame_bytes)
{
	struct packet *packet = &scratch->packet;
	const struct icmp_message *message = &packet->transport.icmp;
	const __u8 type = message->header.type;

	if (!is_peer_on_link(scratch))
		return fail(packet, CF_OTHER_ICMP, type);
	if (type != MLD_QUERY && is_listener_message(type))
		return true;
	if (type != ROUTER_SOLICITATION && type != NEIGHBOUR_SOLICITATION &&
	    type != NEIGHBOUR_ADVERTISEMENT)
		return fail(packet, CF_OTHER_ICMP, type);
	if (frame_bytes > LONGEST_ON_LINK)
		return fail(packet, CF_MALFORMED, 0);
	if (type != NEIGHBOUR_ADVERTISEMENT)
		return true;
	if (packet->payload_bytes < sizeof(message->header) + sizeof(message->target))
		return fail(packet, CF_MALFORMED, 0);
	packet->flow.guest = message->target;
	return is_guests(scratch->tap.target_roles) || fail(packet, CF_FORGED_ADDRESS, 0);
}

/* For a sound frame from the guest. Returns false if it has set a fault. A guest that has no
 * address yet may ask for one.
 */
__noinline int check_source(struct scratch *scratch, __u32 frame_bytes)
{
	struct packet *packet;

	if (!scratch)
		return false;
	packet = &scratch->packet;
	if (scratch->tap.mac && mac_of_guest(packet) != scratch->tap.mac)
		return fail(packet, CF_FORGED_MAC, 0);
	if (!is_guests(scratch->tap.guest_roles) &&
	    !(is_unspecified(&packet->flow.guest) && is_link_upkeep(scratch)))
		return fail(packet, CF_FORGED_ADDRESS, 0);
	if (packet->kind == DISCOVERY)
		return check_discovery(scratch, frame_bytes);
	if (packet->kind != ARP)
		return true;
	return (frame_bytes <= LONGEST_ON_LINK &&
		mac_at(packet->frame.arp.sender_mac) == mac_of_guest(packet)) ||
	       fail(packet, CF_MALFORMED, 0);
}
