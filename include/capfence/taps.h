/* The maps with which the hooks judge a microVM's packets. docs/internals/taps.md says how they
 * work together. Addresses here are as on the wire, with IPv4 in the first word.
 */
#pragma once

#include <capfence/names.h>

struct cf_address {
	__be32 words[4];
};

/* cf_taps has two entries for a bound tap. The one with no `name` is there only while the filters
 * are on that very device. The one with no `index` reserves the name for a device that lacks them.
 */
struct cf_tap_key {
	__u64 network; /* The cookie of its namespace. */
	__u64 index;
	char name[16];
};
CF_ASSERT_SIZE(cf_tap_key, 32);

enum cf_address_role : __u8 {
	CF_OF_GUEST = 1,
	CF_OF_HOST = 2, /* So it is not the guest's, even within a range that is. */
	CF_ON_LINK = 4, /* The host forwards nothing to it through a router. */
};

struct cf_tap_range {
	struct cf_address address;
	__u8 prefix;
	__u8 ipv6;
	__u8 roles; /* A mask of cf_address_role, or 0 after the last range. */
	__u8 unused;
};

#define CF_TAP_RANGES 32

struct cf_tap {
	__u64 handle;	 /* Of its sandbox, or 0 if nothing may pass. */
	__u64 mac;	 /* The guest's six bytes, or 0 if it may have any. */
	__u64 to_broker; /* The index of the device that leads there, or 0. */
	struct cf_tap_range ranges[CF_TAP_RANGES];
};
CF_ASSERT_SIZE(cf_tap, 664);

/* The filters are first in each direction of the tap's clsact qdisc. */
#define CF_FILTER_PRIORITY 1

/* For an ICMP echo, `guest_port` is its id. For a fragment, the two ports are the datagram's. */
struct cf_flow_key {
	__u64 network;
	__u32 tap;
	__be16 guest_port;
	__be16 peer_port;
	struct cf_address guest;
	struct cf_address peer;
	__u32 protocol;
	__u32 ipv6;
};
CF_ASSERT_SIZE(cf_flow_key, 56);

/* A steered flow is translated, so that it reaches the broker's network from an address of its own.
 * In IPv6 each of these is the last word of an address that starts with its prefix.
 */
#define CF_BROKER_IPV4 0x40000001U
#define CF_GATEWAY_IPV4 0x40000002U
#define CF_BROKER_PREFIX 0xfd000000U
#define CF_ALIAS_PREFIX 0xfd010000U
#define CF_FIRST_ALIAS 0x48000000U
#define CF_ALIASES (1U << 27)
#define CF_BROKER_MAC 0x010000fcca02ULL /* 02:ca:fc:00:00:01 */

/* cf_tap_steered: the flows that go to the broker, by where the broker sees them come from. */
struct cf_alias {
	__be32 address;
	__be16 port;
	__u16 protocol;
};
CF_ASSERT_SIZE(cf_alias, 8);

struct cf_steered_flow {
	struct cf_flow_key flow;
	struct cf_proxied proxied;
	struct cf_host_keys host;
	__u8 macs[12]; /* Of the guest's frames: the destination, and then the source. */
	__u32 unused;
};
CF_ASSERT_SIZE(cf_steered_flow, 280);
