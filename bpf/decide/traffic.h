/* Says which class a socket needs, and judges reads and writes on one that is already open. */
#pragma once

#include "decide/steering.h"
#include "decide/unix.h"
#include "state/handover.h"

enum socket_kind {
	SOCKET_TCP,
	SOCKET_UDP,
	SOCKET_RAW,
	SOCKET_UNIX,
	SOCKET_ROUTE, /* libc needs it. The launcher drops the right to change routes. */
	SOCKET_OTHER,
};

static __always_inline enum socket_kind kind_of(int family, int type, int protocol)
{
	if (family == AF_UNIX)
		return SOCKET_UNIX;
	if (family == AF_PACKET)
		return SOCKET_RAW;
	if (family == AF_NETLINK)
		return protocol == NETLINK_ROUTE ? SOCKET_ROUTE : SOCKET_OTHER;
	if (family != AF_INET && family != AF_INET6)
		return SOCKET_OTHER;
	if (type == SOCK_STREAM)
		return !protocol || protocol == IPPROTO_TCP ? SOCKET_TCP : SOCKET_OTHER;
	if (type != SOCK_DGRAM)
		return type == SOCK_RAW || type == SOCK_PACKET ? SOCKET_RAW : SOCKET_OTHER;
	if (!protocol || protocol == IPPROTO_UDP)
		return SOCKET_UDP;
	return protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6 ? SOCKET_RAW : SOCKET_OTHER;
}

static __always_inline enum socket_kind kind_of_sock(const struct sock *sk)
{
	return kind_of(sk->__sk_common.skc_family, sk->sk_type, sk->sk_protocol);
}

/* For any use of a socket that is neither TCP, UDP nor Unix. */
__noinline int judge_kind(struct cf_tag *tag, int family, int type, int protocol)
{
	const enum socket_kind kind = kind_of(family, type, protocol);

	if (!tag)
		return -EPERM;
	set_object(tag, CF_OBJECT_SOCKET, family, type, protocol);
	if (kind == SOCKET_OTHER)
		return refuse_object(tag, CF_ISOLATION);
	if (kind != SOCKET_RAW)
		return 0;
	read_fence(tag);
	return require(tag, CF_NET_RAW);
}

static __always_inline int judge_kind_of(struct cf_tag *tag, const struct sock *sk)
{
	return judge_kind(tag, sk->__sk_common.skc_family, sk->sk_type, sk->sk_protocol);
}

/* Starts a query about an endpoint, which the caller fills in. require() finds the binding. */
static __always_inline struct cf_endpoint *open_endpoint_query(struct cf_tag *tag,
							       const struct sock *sk)
{
	*(const void *volatile *)&tag->socket = sk;
	read_fence(tag);
	set_object(tag, CF_OBJECT_ENDPOINT, 0, 0, 0);
	return &tag->query.object.endpoint;
}

/* A socket on [::] also takes IPv4 traffic, unless it has IPV6_V6ONLY. */
static __always_inline int require_local_end(struct cf_tag *tag, const struct sock *sk)
{
	struct cf_endpoint *local = &tag->query.object.endpoint;
	const int error = require(tag, CF_NET_BIND);

	if (error || !local->ipv6 || !cf_is_unspecified(local) ||
	    BPF_CORE_READ_BITFIELD_PROBED(&sk->__sk_common, skc_ipv6only))
		return error;
	local->ipv6 = false;
	return require(tag, CF_NET_BIND);
}

/* An accepted connection is judged by its listener's address, and any other by its peer's. */
static __always_inline int judge_stream(struct cf_tag *tag, const struct socket *sock,
					struct sock *sk)
{
	struct cf_endpoint *endpoint = open_endpoint_query(tag, sk);
	const struct cf_inode_state *state;
	bool peer_is_ipv6;

	if (!read_peer(endpoint, sk))
		return 0;
	state = socket_state_of(sock, 0);
	if (state && state->to_daemon && same_endpoint(endpoint, &state->endpoint))
		return state->exempt_sandbox == tag->sandbox_id
			       ? judge_steered_stream(tag, steering_of(sk))
			       : refuse_object(tag, CF_ISOLATION);
	if (state && state->exempt_sandbox == tag->sandbox_id &&
	    (state->accepted || same_endpoint(endpoint, &state->endpoint)))
		return 0;
	if (!state || !state->accepted)
		return require(tag, CF_NET_CONNECT);
	peer_is_ipv6 = endpoint->ipv6;
	*endpoint = state->endpoint;
	endpoint->ipv6 = peer_is_ipv6; /* They differ only for a listener on [::]. */
	return require(tag, CF_NET_BIND);
}

/* A socket with no peer is judged as a server if it chose its own port. If the kernel chose the
 * port, the socket is waiting for answers, and is judged by the last address that it sent to.
 */
static __always_inline int judge_datagram_receive(struct cf_tag *tag, const struct socket *sock,
						  struct sock *sk)
{
	struct cf_endpoint *endpoint = open_endpoint_query(tag, sk);
	const struct cf_inode_state *state;

	if (!read_peer(endpoint, sk)) {
		state = socket_state_of(sock, 0);
		if (!state || !state->sent ||
		    BPF_CORE_READ_BITFIELD_PROBED(sk, sk_userlocks) & SOCK_BINDPORT_LOCK) {
			read_local_end(endpoint, sk);
			return require_local_end(tag, sk);
		}
		*endpoint = state->endpoint;
	}
	return hears_only_resolver(tag, sk) ? 0 : require(tag, CF_NET_CONNECT);
}

static __always_inline int judge_datagram_send(struct cf_tag *tag, const struct socket *sock,
					       struct sock *sk)
{
	struct cf_endpoint *endpoint = open_endpoint_query(tag, sk);

	if (!read_corked_peer(tag) &&
	    (!read_peer(endpoint, sk) || was_handed_over(tag, sock->file)))
		return 0;
	return judge_datagram_peer(tag, steering_of(sk));
}

/* For a read or a write that names no address. */
static __always_inline int judge_traffic(struct cf_tag *tag, const struct socket *sock,
					 bool sending)
{
	struct sock *sk = user_sock(sock);
	enum socket_kind kind;

	if (!sk)
		return 0;
	kind = kind_of_sock(sk);
	if (kind == SOCKET_UNIX)
		return judge_unix_traffic(tag, sock, sk);
	if (kind == SOCKET_UDP && sending)
		return judge_datagram_send(tag, sock, sk);
	if (was_handed_over(tag, sock->file))
		return 0;
	if (kind == SOCKET_TCP)
		return judge_stream(tag, sock, sk);
	return kind == SOCKET_UDP ? judge_datagram_receive(tag, sock, sk) : judge_kind_of(tag, sk);
}
