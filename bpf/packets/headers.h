/* The headers of a frame, as on the wire, and the scratch space in which one is judged. */
#pragma once

#include "state/tables.h"

#include <linux/if_ether.h>
#include <linux/pkt_cls.h>

#define HOP_BY_HOP 0
#define IPV6_FRAGMENT 44
#define EXTENSION_BYTES 8

#define TCP_FIN 0x01
#define TCP_SYN 0x02
#define TCP_RST 0x04
#define TCP_ACK 0x10

struct ipv4_header {
	__u8 version_and_length;
	__u8 service;
	__be16 length;
	__be16 id;
	__be16 fragment;
	__u8 hops;
	__u8 protocol;
	__u16 checksum;
	__be32 source;
	__be32 destination;
};
#define PLAIN_IPV4 0x45
#define IPV4_MORE_FRAGMENTS 0x2000
#define IPV4_OFFSET 0x1fff

struct ipv6_header {
	__u8 version;
	__u8 label[3];
	__be16 payload_length;
	__u8 protocol;
	__u8 hops;
	struct cf_address source;
	struct cf_address destination;
};

struct ipv6_extension {
	__u8 protocol;
	__u8 length;
	__be16 fragment;
	__be32 id;
};
#define IPV6_OFFSET 0xfff8

struct arp_message {
	__u8 format[6];
	__be16 operation;
	__u8 sender_mac[ETH_ALEN];
	__u8 sender[4];
	__u8 target_mac[ETH_ALEN];
	__u8 target[4];
};

struct tcp_header {
	__be16 source;
	__be16 destination;
	__be32 sequence;
	__be32 acknowledged;
	__u8 length; /* In words, in the high four bits. */
	__u8 flags;
	__be16 window;
	__u16 checksum;
	__be16 urgent;
};

struct udp_header {
	__be16 source;
	__be16 destination;
	__be16 length;
	__u16 checksum;
};

struct icmp_header {
	__u8 type;
	__u8 code;
	__u16 checksum;
	__be16 id;
	__be16 sequence;
};

/* The start of an IP packet's payload. */
union ports {
	struct udp_header udp;
	struct icmp_header icmp;
};

struct ipv4_quote {
	struct ipv4_header ip;
	union ports ports;
};

struct ipv6_quote {
	struct ipv6_header ip;
	union ports ports;
};

struct icmp_message {
	struct icmp_header header;
	union {
		struct cf_address target; /* Of neighbour discovery. */
		struct ipv4_quote ipv4;	  /* The packet that an error is about. */
		struct ipv6_quote ipv6;
	};
};

union transport {
	union ports ports;
	struct tcp_header tcp;
	struct icmp_message icmp;
};

struct frame {
	__u16 padding; /* It aligns what follows the Ethernet header. */
	__u8 destination[ETH_ALEN];
	__u8 source[ETH_ALEN];
	__be16 type;
	union {
		struct arp_message arp;
		struct ipv4_header ipv4;
		struct {
			struct ipv6_header ipv6;
			struct ipv6_extension extension;
		};
	};
};

enum packet_kind {
	OF_FLOW, /* TCP, UDP or an ICMP echo. */
	LATER_FRAGMENT,
	ICMP_ERROR,
	ARP,
	DISCOVERY, /* Of routers, neighbours and multicast listeners. */
};

struct packet {
	struct cf_flow_key flow;
	struct frame frame;
	union transport transport;
	enum packet_kind kind;
	enum cf_packet_fault fault;
	__u32 detail;
	__u32 transport_offset;
	__u32 payload_bytes; /* Of the IP packet. */
	__u32 fragment_id;
	__u8 is_fragment;
	__u8 from_guest;
	__u8 is_partial; /* Its checksum is left for a device to finish. */
	__u8 opens;	 /* It is a SYN or an echo request. */
};

/* What cf_taps says of one packet's tap and addresses. The roles are masks of cf_address_role. */
struct tap_facts {
	__u64 changed; /* cf_host.taps_changed, from before the rest was read. */
	__u64 handle;
	__u64 mac;
	__u32 to_broker;
	__u8 guest_roles;
	__u8 peer_roles;
	__u8 target_roles;
};

/* Packets are judged with softirqs off, so unlike the other hooks these can use per-CPU space.
 * `is_taken` is for a real-time kernel, which may preempt them even so.
 */
struct scratch {
	__u64 is_taken;
	struct packet packet;
	struct tap_facts tap;
	union {
		struct cf_steered_flow steered;
		struct {
			struct frame frame;
			union transport transport;
		} reply;
	};
	struct cf_tag tag;
};
CF_MAP(cf_tap_scratch, PERCPU_ARRAY, 0, 1, __u32, struct scratch);

static __always_inline __u64 mac_at(const __u8 bytes[ETH_ALEN])
{
	const __u16 *halves = (const __u16 *)bytes;

	return halves[0] | (__u64)halves[1] << 16 | (__u64)halves[2] << 32;
}

static __always_inline __u64 mac_of_guest(const struct packet *packet)
{
	return mac_at(packet->from_guest ? packet->frame.source : packet->frame.destination);
}

static __always_inline bool same_address(const struct cf_address *a, const struct cf_address *b)
{
	return !((a->words[0] ^ b->words[0]) | (a->words[1] ^ b->words[1]) |
		 (a->words[2] ^ b->words[2]) | (a->words[3] ^ b->words[3]));
}

static __always_inline bool is_unspecified(const struct cf_address *address)
{
	return !(address->words[0] | address->words[1] | address->words[2] | address->words[3]);
}
