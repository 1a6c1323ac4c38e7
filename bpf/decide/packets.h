/* Judges a guest's flow as its sandbox's own connection would be. */
#pragma once

#include "decide/endpoints.h"
#include "decide/hosts.h"
#include "packets/translation.h"

#define SECOND 1000000000ULL

/* UDP has no end, so a guest may answer a peer only for so long after it has heard from it. */
#define LONGEST_ANSWER (180 * SECOND)

/* Starts a query for the sandbox of the packet's tap, in the scratch tag. */
static __always_inline void open_packet_query(struct scratch *scratch)
{
	struct cf_tag *tag = &scratch->tag;

	tag->enforcement_state = CF_NO_TASK;
	tag->handle = scratch->tap.handle;
	tag->sandbox_id = tag->handle >> CF_SLOT_BITS;
	tag->slot = slot_of(tag->handle);
	/* Before the fence is read, so that no verdict is cached under a later commit than its own.
	 */
	cache_validate(tag);
	read_fence(tag);
}

/* An echo has no port, so only a scope with all ports covers it. */
__noinline int set_end_of_flow(struct scratch *scratch, enum flow_kind kind)
{
	const struct cf_flow_key *flow;
	const struct cf_address *address;
	__u16 port;

	if (!scratch)
		return 0;
	flow = &scratch->packet.flow;
	address = kind == INCOMING ? &flow->guest : &flow->peer;
	port = is_icmp(flow) ? 0 : bpf_ntohs(kind == INCOMING ? flow->guest_port : flow->peer_port);
	set_object(&scratch->tag, CF_OBJECT_ENDPOINT, 0, 0, 0);
	if (flow->ipv6)
		set_ipv6(&scratch->tag.query.object.endpoint, address->words, port);
	else
		set_ipv4(&scratch->tag.query.object.endpoint, address->words[0], port);
	return 0;
}

static __always_inline enum cf_class class_of_flow(enum flow_kind kind)
{
	return kind == INCOMING ? CF_NET_BIND : CF_NET_CONNECT;
}

static __always_inline bool would_allow(struct scratch *scratch, enum flow_kind kind)
{
	set_end_of_flow(scratch, kind);
	set_subject(&scratch->tag, scratch->tag.handle);
	return decide(&scratch->tag, class_of_flow(kind)) == CF_ALLOWED;
}

/* Copies the flow's entry to scratch->steered. Returns false if it has none. */
__noinline int find_steered(struct scratch *scratch)
{
	const struct cf_steered_flow *steered;
	struct cf_alias alias;

	if (!scratch)
		return false;
	alias = alias_of(&scratch->packet.flow);
	steered = bpf_map_lookup_elem(table_of(&alias), &alias);
	if (!steered)
		return false;
	scratch->steered = *steered;
	read_barrier();
	return same_flow(&steered->flow, &scratch->packet.flow) &&
	       same_flow(&scratch->steered.flow, &scratch->packet.flow) &&
	       scratch->steered.proxied.caller.sandbox_id == scratch->tag.sandbox_id;
}

/* Tells the daemon whose the flow is. For a name, that is the query's object. Returns 0 or a
 * negative errno.
 */
__noinline int start_steering_flow(enum cf_steered purpose)
{
	struct scratch *scratch =
		entry_at(&cf_tap_scratch, 0); /* Only a map's value can be copied. */
	struct cf_steered_flow *steered;
	struct cf_alias alias;

	if (!scratch || !scratch->tap.to_broker || !may_use_broker(&scratch->tag))
		return -EBUSY;
	steered = &scratch->steered;
	steered->flow = scratch->packet.flow;
	steered->host = scratch->tag.query.place.host;
	set_end_of_flow(scratch, STEERED);
	steered->proxied = (struct cf_proxied){{scratch->tag.sandbox_id},
					       scratch->tag.query.object.endpoint,
					       steered->host.keys[0],
					       purpose};
	__builtin_memcpy(steered->macs, scratch->packet.frame.destination, sizeof(steered->macs));
	alias = alias_of(&steered->flow);
	return bpf_map_update_elem(table_of(&alias), &alias, steered, BPF_ANY)
		       ? refuse_object(&scratch->tag, CF_LIMIT)
		       : 0;
}

static __always_inline bool is_lookup(struct scratch *scratch)
{
	const struct packet *packet = &scratch->packet;

	set_end_of_flow(scratch, OUTGOING);
	return packet->flow.peer_port == bpf_htons(CF_DNS_PORT) && !packet->is_fragment &&
	       lacks_name_server(&scratch->tag, packet->flow.protocol == IPPROTO_UDP);
}

/* For the guest's SYN, or its datagram. Returns 0 if that is steered, a negative errno, or
 * NOT_STEERED.
 */
static __always_inline int steer_flow(struct scratch *scratch)
{
	int verdict = NOT_STEERED;

	if (scratch->packet.flow.protocol == IPPROTO_TCP) {
		set_end_of_flow(scratch, OUTGOING);
		verdict = judge_by_names(&scratch->tag);
	}
	if (verdict != NOT_STEERED)
		return verdict ?: start_steering_flow(CF_FOR_NAME);
	return is_lookup(scratch) ? start_steering_flow(CF_FOR_LOOKUP) : NOT_STEERED;
}

/* A reset and an ICMP error only say that something has ended, so their denial has no record. */
static __always_inline bool is_only_notice(const struct packet *packet)
{
	return packet->kind == ICMP_ERROR ||
	       (packet->flow.protocol == IPPROTO_TCP && packet->transport.tcp.flags & TCP_RST);
}

/* For a flow that find_steered has found. Returns 0 or a negative errno. */
static __always_inline int judge_steered_flow(struct scratch *scratch)
{
	if (scratch->steered.proxied.purpose == CF_FOR_LOOKUP)
		return 0;
	set_host(&scratch->tag, &scratch->steered.host, scratch->steered.proxied.peer.port);
	if (is_only_notice(&scratch->packet))
		return decide_host(&scratch->tag) == CF_ALLOWED ? 0 : -EPERM;
	return require_host(&scratch->tag);
}

/* For a packet that opens no flow, and has none. Its flow may have been dropped for room. Only a
 * SYN makes a connection an incoming one, or net:bind could carry on one that was revoked.
 */
static __always_inline enum flow_kind guess_kind(struct scratch *scratch)
{
	if (find_steered(scratch))
		return STEERED;
	return scratch->packet.from_guest || scratch->packet.flow.protocol == IPPROTO_TCP
		       ? OUTGOING
		       : INCOMING;
}

/* Copies the flow's entry, if it has one that this packet continues. */
__noinline int recall_flow(const struct scratch *scratch, struct cf_flow *flow)
{
	const struct cf_flow *entry;
	struct cf_flow_key key;

	if (!scratch || !flow || scratch->packet.opens)
		return false;
	key = scratch->packet.flow; /* Linux 6.1 wants it on our own stack. */
	entry = find_flow(&key);
	if (!entry)
		return false;
	*flow = *entry;
	read_barrier();
	if (flow->handle != scratch->tap.handle || find_flow(&key) != entry)
		return false;
	return flow->kind != INCOMING || scratch->packet.flow.protocol == IPPROTO_TCP ||
	       !has_passed(flow->heard + LONGEST_ANSWER);
}

/* After the flow was allowed. The scratch tag's own cache knows how long that holds. */
__noinline int remember_flow(struct scratch *scratch, struct cf_flow *flow)
{
	const struct cf_verdict_cache *cache;
	const __u64 now = bpf_ktime_get_boot_ns();
	__u64 changed;

	if (!scratch || !flow)
		return 0;
	cache = &scratch->tag.cache;
	flow->handle = scratch->tap.handle;
	flow->seal = flow->was_reset = 0;
	if (!scratch->packet.from_guest)
		flow->heard = now;
	changed = cache->changed;
	if (flow->kind != STEERED &&
	    cache_lookup_endpoint(&scratch->tag, class_of_flow(flow->kind))) {
		flow->until = cache->until;
		if (flow->kind == INCOMING && scratch->packet.flow.protocol != IPPROTO_TCP &&
		    flow->until > flow->heard + LONGEST_ANSWER / 3)
			flow->until = flow->heard + LONGEST_ANSWER / 3;
		flow->seal = seal_of(&scratch->packet, flow, changed, scratch->tap.changed);
	}
	return store_flow(&scratch->packet, flow);
}

/* Returns 0 or a negative errno, and leaves the flow's kind in `flow`. */
static __always_inline int judge_flow(struct scratch *scratch, struct cf_flow *flow, bool is_known)
{
	const struct packet *packet = &scratch->packet;
	const bool is_datagram = packet->flow.protocol == IPPROTO_UDP && packet->kind == OF_FLOW;
	int verdict;

	if (!is_known)
		*flow = (struct cf_flow){.kind = packet->from_guest ? OUTGOING : INCOMING};
	/* Each query is steered anew, which paces them. */
	if (packet->from_guest && flow->kind != INCOMING && !is_icmp(&packet->flow) &&
	    (packet->opens || is_datagram)) {
		verdict = steer_flow(scratch);
		flow->kind = verdict == NOT_STEERED ? OUTGOING : STEERED;
		if (verdict != NOT_STEERED)
			return verdict;
	} else if (!is_known && !packet->opens) {
		flow->kind = guess_kind(scratch);
	}
	if (flow->kind == STEERED)
		return find_steered(scratch) ? judge_steered_flow(scratch) : -ENOTCONN;
	/* What comes late for a flow that is forgotten is no attempt at anything. */
	if ((is_only_notice(packet) ||
	     (!is_known && !packet->from_guest && !packet->opens && !is_datagram)) &&
	    !would_allow(scratch, flow->kind))
		return -EPERM;
	set_end_of_flow(scratch, flow->kind);
	return require(&scratch->tag, class_of_flow(flow->kind));
}

/* Records a frame of the guest's that no capability can allow. */
__noinline int refuse_frame(struct scratch *scratch)
{
	const struct packet *packet;
	__u64 mac;

	if (!scratch)
		return -EPERM;
	packet = &scratch->packet;
	mac = mac_of_guest(packet);
	if (packet->fault == CF_FORGED_ADDRESS) {
		set_end_of_flow(scratch, INCOMING);
		scratch->tag.query.object.kind = CF_OBJECT_PACKET;
		scratch->tag.query.object.numbers[0] = packet->fault;
		scratch->tag.query.object.endpoint.port = 0;
	} else if (packet->fault == CF_FORGED_MAC) {
		set_object(&scratch->tag, CF_OBJECT_PACKET, packet->fault, mac, mac >> 32);
	} else {
		set_object(&scratch->tag, CF_OBJECT_PACKET, packet->fault, packet->detail, 0);
	}
	return refuse_object(&scratch->tag, CF_ISOLATION);
}
