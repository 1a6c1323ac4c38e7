/* The filters on a bound tap. What the guest sends is the device's ingress. A packet that passes
 * goes on to any later filters, which are the operator's.
 */
#pragma once

#include "decide/packets.h"
#include "packets/replies.h"
#include "packets/sources.h"

#define PASS TC_ACT_UNSPEC
#define DROP TC_ACT_SHOT

/* Returns false if the tap is closed, or its sandbox is gone. */
static __always_inline bool find_sandbox(struct scratch *scratch)
{
	return (read_tap(scratch) || read_tap(scratch) || read_tap(scratch)) &&
	       scratch->tap.handle && sandbox_by_handle(scratch->tap.handle);
}

/* A suspension and a lapsed lease may pass, so an open connection only loses this packet. Otherwise
 * the guest's end is reset, and then the peer's, when that sends again.
 */
static __always_inline int turn_away(struct __sk_buff *skb, struct scratch *scratch,
				     struct cf_flow *flow, bool is_known, int error)
{
	const struct packet *packet = &scratch->packet;
	const enum cf_reason reason = scratch->tag.query.reason;
	const bool is_to_many = packet->frame.destination[0] & 1;

	if (error == -EBUSY || is_to_many || packet->kind != OF_FLOW)
		return DROP;
	if (!packet->opens && error != -ENOTCONN &&
	    (is_known || packet->flow.protocol == IPPROTO_TCP) &&
	    (reason == CF_SUSPENDED || reason == CF_LEASE_LAPSED))
		return DROP;
	if (packet->flow.protocol != IPPROTO_TCP)
		return packet->opens || !is_icmp(&packet->flow) ? send_prohibited(skb, scratch)
								: DROP;
	if (is_known && !flow->was_reset) {
		flow->was_reset = !packet->from_guest || !is_only_notice(packet);
		store_flow(packet, flow);
		if (!packet->from_guest)
			return send_reset(skb, scratch, false);
	}
	return is_only_notice(packet) ? DROP : send_reset(skb, scratch, true);
}

/* On a bridge, much that reaches the tap is for other hosts. That is dropped with no record. */
static __always_inline int judge_packet(struct __sk_buff *skb, struct scratch *scratch,
					const bool from_guest)
{
	struct packet *packet = &scratch->packet;
	struct cf_flow flow = {};
	bool is_known;
	int error;

	if (!find_sandbox(scratch))
		return DROP;
	open_packet_query(scratch);
	if (!packet->fault && from_guest)
		check_source(scratch, skb->len);
	if (!packet->fault && packet->kind == LATER_FRAGMENT && !follow_fragments(packet))
		fail(packet, CF_STRAY_FRAGMENT, 0);
	if (packet->fault) {
		if (from_guest)
			refuse_frame(scratch);
		return DROP;
	}
	if (packet->kind == DISCOVERY && !from_guest) /* Only a packet that no router has passed. */
		return packet->frame.ipv6.hops == 255 || packet->frame.ipv6.protocol == HOP_BY_HOP
			       ? PASS
			       : DROP;
	if (is_link_upkeep(scratch))
		return PASS;
	if (!is_guests(scratch->tap.guest_roles) ||
	    (!from_guest && packet->frame.destination[0] & 1) ||
	    (packet->kind == ICMP_ERROR && !parse_quote(packet)))
		return DROP;
	is_known = recall_flow(scratch, &flow);
	if (!is_known && packet->kind != OF_FLOW)
		return DROP;
	error = judge_flow(scratch, &flow, is_known);
	if (error)
		return turn_away(skb, scratch, &flow, is_known, error);
	if (packet->kind == OF_FLOW)
		remember_flow(scratch, &flow);
	if (packet->kind == OF_FLOW && packet->is_fragment)
		follow_fragments(packet);
	if (flow.kind != STEERED || !from_guest)
		return PASS;
	/* One datagram with segmentation offload would be many queries. */
	return packet->kind != OF_FLOW || (packet->flow.protocol == IPPROTO_UDP && skb->gso_size)
		       ? DROP
		       : send_to_broker(skb, scratch);
}

static __always_inline struct scratch *take_scratch(void)
{
	struct scratch *scratch = entry_at(&cf_tap_scratch, 0);

	return scratch && !__sync_lock_test_and_set(&scratch->is_taken, true) ? scratch : NULL;
}

static __always_inline int release_scratch(struct scratch *scratch, int action)
{
	store_release(scratch->is_taken, false);
	return action;
}

static __always_inline int filter(struct __sk_buff *skb, const bool from_guest)
{
	const struct packet *packet;
	struct scratch *scratch;

	if (skb->mark && skb->mark == mark_of_replies()) {
		skb->mark = 0;
		return PASS;
	}
	scratch = take_scratch();
	if (!scratch)
		return DROP;
	packet = &scratch->packet;
	if (parse(scratch, skb, from_guest) && packet->kind == OF_FLOW && !packet->opens &&
	    !packet->is_fragment && is_known_to_pass(packet))
		return release_scratch(scratch, PASS);
	return release_scratch(scratch, judge_packet(skb, scratch, from_guest));
}

SEC("tc")
int cf_from_guest(struct __sk_buff *skb)
{
	return filter(skb, true);
}

SEC("tc")
int cf_to_guest(struct __sk_buff *skb)
{
	return filter(skb, false);
}

/* On the host's end of the veth pair, whose own stack gets nothing from there. */
SEC("tc")
int cf_from_broker(struct __sk_buff *skb)
{
	struct scratch *scratch = take_scratch();

	if (!scratch)
		return DROP;
	if (!parse(scratch, skb, false) || scratch->packet.is_fragment ||
	    is_icmp(&scratch->packet.flow) || scratch->packet.kind != OF_FLOW)
		return release_scratch(scratch, DROP);
	return release_scratch(scratch, return_to_guest(skb, scratch));
}
