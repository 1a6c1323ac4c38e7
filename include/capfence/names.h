/* The maps with which the hooks judge host names, and steer look-ups and connections to the broker.
 * docs/internals/broker.md says how they work together.
 */
#pragma once

#include <capfence/maps.h>

#define CF_DNS_PORT 53

/* cf_listeners, by the cookie of a network namespace: the daemon's TCP listener there, as its entry
 * in cf_open_files. Once that is closed anyone could take the port, so nothing is steered to it.
 */
struct cf_listener {
	__u64 file;
	__u64 serial;
};
CF_ASSERT_SIZE(cf_listener, 16);

/* Keyed hashes of what a rule must say to cover a name: first the name itself, and then `*` and
 * each
 * `*.SUFFIX`, from the shortest. A zero ends them.
 */
#define CF_HOST_KEYS 16

struct cf_host_keys {
	__u64 keys[CF_HOST_KEYS];
};

/* How many names one address can have. */
#define CF_NAMES_OF_ADDRESS 64

struct cf_address_key {
	__u64 family; /* The id of the topmost sandbox that looked it up, or 0 for /etc/hosts. */
	__u64 address[2];
	__u32 ipv6;
	__u32 index; /* From 0, with no gaps. */
};
CF_ASSERT_SIZE(cf_address_key, 32);

/* cf_host_names: a name that an address stands for. */
struct cf_host_name {
	struct cf_host_keys host;
	__u32 made_up; /* The address is no host's, so only the name counts. */
	/* At these ports the name is a secret's host, and so counts even if the address is allowed.
	 */
	__u16 first_secret_port;
	__u16 last_secret_port;
	char text[256];
};
CF_ASSERT_SIZE(cf_host_name, 392);

enum cf_steered : __u32 {
	CF_NOT_STEERED, /* The program called the proxy itself. */
	CF_FOR_NAME,
	CF_FOR_ADDRESS, /* A private network has no other way out. */
	CF_FOR_LOOKUP,
};

/* cf_steering, by socket. Once a socket has one, its TCP connections go to the broker, and so do
 * its datagrams for port 53. No other thread can undo that between a hook and the packet.
 */
struct cf_steering {
	struct cf_endpoint peer;   /* Where the program believes that it goes. */
	struct cf_endpoint broker; /* Where it goes. */
	struct cf_host_keys host;
	enum cf_steered purpose;
	__u32 is_local; /* A datagram socket has been bound to the loopback device. */
	__u64 socket;	/* Its address. */
	__u64 cookie;
};
CF_ASSERT_SIZE(cf_steering, 200);

/* A query goes to an address in 127.64.0.0/10 that is made from its socket's cookie. A port can
 * pass to another sandbox while a datagram waits, and this keeps the two apart.
 */
static inline __u32 cf_resolver_address(__u64 cookie)
{
	return 0x7f400000 | (cookie & 0x3fffff);
}

/* cf_proxied, by the cookie of a socket that has called the broker. The daemon refuses any other.
 */
struct cf_proxied {
	struct cf_caller caller;
	struct cf_endpoint peer;
	__u64 host; /* The first of the name's keys. */
	enum cf_steered purpose;
	__u32 unused;
};
CF_ASSERT_SIZE(cf_proxied, 80);

/* cf_broker_rates, by the slot of a sandbox: boot times, as a cf_rate advances them. */
struct cf_broker_rates {
	__u64 due;
	__u64 family_due; /* Shared by all its descendants, if it is top-level. */
};
CF_ASSERT_SIZE(cf_broker_rates, 16);
