/* Reads addresses as the kernel's own protocols will, into the endpoint of a query. */
#pragma once

#include "state/tables.h"

/* The parts of sockaddr_in and sockaddr_in6 that name a peer. */
struct ip_sockaddr {
	__u16 family;
	__be16 port;
	__be32 ipv4;
	__be32 ipv6[4];
};
#define SOCKADDR_IN_SIZE 16

static __always_inline void set_ipv4(struct cf_endpoint *endpoint, __be32 address, __u16 port)
{
	*endpoint = (struct cf_endpoint){{(__u64)bpf_ntohl(address) << 32, 0}, false, port};
}

static __always_inline void set_ipv6(struct cf_endpoint *endpoint, const __be32 words[4],
				     __u16 port)
{
	const __u64 high = (__u64)bpf_ntohl(words[0]) << 32 | bpf_ntohl(words[1]);
	const __u64 low = (__u64)bpf_ntohl(words[2]) << 32 | bpf_ntohl(words[3]);

	if (!high && low >> 32 == 0xffff)
		set_ipv4(endpoint, words[3], port);
	else
		*endpoint = (struct cf_endpoint){{high, low}, true, port};
}

#define SET_IPV6_FROM(endpoint, in6, port)                                                         \
	set_ipv6(endpoint,                                                                         \
		 (__be32[]){(in6).in6_u.u6_addr32[0], (in6).in6_u.u6_addr32[1],                    \
			    (in6).in6_u.u6_addr32[2], (in6).in6_u.u6_addr32[3]},                   \
		 port)

enum address_form {
	ADDRESS_READ,
	ADDRESS_NONE, /* The kernel will ignore it or reject it. */
	ADDRESS_UNREADABLE,
};

/* `name` is the kernel's copy. IPv4 sockets take AF_UNSPEC for AF_INET in sendto and bind. */
static __always_inline enum address_form
read_address(struct cf_endpoint *endpoint, const void *name, int length, bool unspec_is_ipv4)
{
	struct ip_sockaddr address;

	if (!name || length < SOCKADDR_IN_SIZE)
		return ADDRESS_NONE;
	if (bpf_probe_read_kernel(&address, sizeof(address), name))
		return ADDRESS_UNREADABLE;
	if (address.family == AF_INET || (address.family == AF_UNSPEC && unspec_is_ipv4))
		set_ipv4(endpoint, address.ipv4, bpf_ntohs(address.port));
	else if (address.family == AF_INET6 && length >= (int)sizeof(address))
		set_ipv6(endpoint, address.ipv6, bpf_ntohs(address.port));
	else
		return ADDRESS_NONE;
	return ADDRESS_READ;
}

static __always_inline bool is_ipv6(const struct sock *sk)
{
	return sk->__sk_common.skc_family == AF_INET6;
}

static __always_inline void read_local_end(struct cf_endpoint *endpoint, const struct sock *sk)
{
	const struct sock_common *common = &sk->__sk_common;

	if (is_ipv6(sk))
		SET_IPV6_FROM(endpoint, common->skc_v6_rcv_saddr, common->skc_num);
	else
		set_ipv4(endpoint, common->skc_rcv_saddr, common->skc_num);
}

/* A TCP socket keeps its port after a reset, for as long as it has data to read. A UDP socket can
 * be connected to port 0.
 */
static __always_inline bool read_peer(struct cf_endpoint *endpoint, const struct sock *sk)
{
	const struct sock_common *common = &sk->__sk_common;
	const __u16 port = bpf_ntohs(common->skc_dport);

	if (!port && common->skc_state != TCP_ESTABLISHED)
		return false;
	if (is_ipv6(sk))
		SET_IPV6_FROM(endpoint, common->skc_v6_daddr, port);
	else
		set_ipv4(endpoint, common->skc_daddr, port);
	return true;
}

/* While a UDP socket is corked, every send adds to the first datagram, whatever it names. This
 * puts its peer in the query.
 */
__noinline int read_corked_peer(struct cf_tag *tag)
{
	const struct udp_sock *udp = tag ? (const struct udp_sock *)tag->socket : NULL;
	const int pending = BPF_CORE_READ(udp, pending);
	struct cf_endpoint *endpoint;
	__be32 words[4];

	if (!tag)
		return false;
	endpoint = &tag->query.object.endpoint;
	if (pending == AF_INET6) {
		bpf_core_read(words, sizeof(words), &udp->inet.cork.fl.u.ip6.daddr);
		set_ipv6(endpoint, words,
			 bpf_ntohs(BPF_CORE_READ(udp, inet.cork.fl.u.ip6.uli.ports.dport)));
	} else if (pending) {
		set_ipv4(endpoint, BPF_CORE_READ(udp, inet.cork.fl.u.ip4.daddr),
			 bpf_ntohs(BPF_CORE_READ(udp, inet.cork.fl.u.ip4.uli.ports.dport)));
	}
	return pending;
}

/* Connecting to 0.0.0.0 reaches the socket's own address, or loopback if it has none. Connecting
 * to [::] reaches loopback, in the family of the socket's own address.
 */
static __always_inline void resolve_unspecified(struct cf_endpoint *peer, const struct sock *sk)
{
	const __be32 own = sk->__sk_common.skc_rcv_saddr;
	struct cf_endpoint local;

	read_local_end(&local, sk);
	if (peer->ipv6 && local.ipv6)
		peer->address[1] = 1;
	else if (!peer->ipv6 && own)
		set_ipv4(peer, own, peer->port);
	else
		set_ipv4(peer, bpf_htonl(CF_IPV4_LOOPBACK), peer->port);
}
