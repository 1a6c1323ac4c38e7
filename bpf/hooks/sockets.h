/* The socket hooks, for net:connect, net:bind and net:raw. hooks/unix.h has unix:connect. */
#pragma once

#include "decide/routing.h"
#include "decide/traffic.h"
#include "hooks/hook.h"

#define TCP_ZEROCOPY_RECEIVE 35

LSM_HOOK(socket_create, int family, int type, int protocol, int by_kernel)
{
	if (by_kernel)
		return 0;
	/* MPTCP's subflows reach peers that no hook sees. This errno makes programs use TCP. */
	if ((family == AF_INET || family == AF_INET6) && protocol == IPPROTO_MPTCP) {
		set_object(tag, CF_OBJECT_SOCKET, family, type, protocol);
		return refuse_with_errno(tag, CF_ISOLATION, EPROTONOSUPPORT);
	}
	/* su and useradd give up on any other errno. The kernel has no audit for a container
	 * anyway. */
	if (family == AF_NETLINK && protocol == NETLINK_AUDIT && container_number(tag))
		return -EPROTONOSUPPORT;
	return judge_kind(tag, family, type, protocol);
}

static __always_inline bool has_endpoints(const struct sock *sk)
{
	const enum socket_kind kind = kind_of_sock(sk);

	return kind == SOCKET_TCP || kind == SOCKET_UDP;
}

/* Judges the new peer that is in the query. An accepted socket is always judged by its listener's
 * address, so it may get no new peer. One that was handed over loses its exemption.
 */
static __always_inline int require_new_peer(struct cf_tag *tag, const struct socket *sock,
					    struct sock *sk)
{
	const struct cf_inode_state *state = socket_state_of(sock, 0);
	int verdict;

	if (state &&
	    (state->accepted || (state->to_daemon && state->exempt_sandbox != tag->sandbox_id)))
		return refuse_object(tag, CF_ISOLATION);
	if (sk->sk_type == SOCK_STREAM) {
		verdict = connect_stream(tag, sock, sk, state && state->to_daemon);
	} else {
		verdict = steer_lookup(tag, sock, sk);
		if (verdict == NOT_STEERED)
			verdict = require(tag, CF_NET_CONNECT);
	}
	if (!verdict)
		end_handover(tag, sock->file);
	return verdict;
}

BLOCKING_LSM_HOOK(socket_connect, struct socket *sock, struct sockaddr *address, int length)
{
	struct sock *sk = user_sock(sock);
	struct cf_endpoint *peer;
	enum address_form form;

	tag->connecting = true;
	if (!sk || !has_endpoints(sk))
		return sk ? judge_kind_of(tag, sk) : 0;
	peer = open_endpoint_query(tag, sk);
	form = read_address(peer, address, length, false);
	if (form == ADDRESS_UNREADABLE)
		return refuse_object(tag, CF_LIMIT);
	if (form == ADDRESS_NONE)
		return 0;
	if (cf_is_unspecified(peer)) {
		if (sk->sk_type == SOCK_STREAM &&
		    (!may_choose_route(sock, CHOSE_UNSPECIFIED_PEER) ||
		     sk->__sk_common.skc_bound_dev_if))
			return refuse_object(tag, CF_ISOLATION);
		resolve_unspecified(peer, sk);
	}
	return require_new_peer(tag, sock, sk);
}

LSM_HOOK(socket_bind, struct socket *sock, struct sockaddr *address, int length)
{
	const struct sock *sk = user_sock(sock);
	struct cf_endpoint *local;
	enum address_form form;
	int error;

	if (sk && kind_of_sock(sk) == SOCKET_UNIX)
		return judge_unix_bind(tag, sock, sk);
	if (!sk || !has_endpoints(sk))
		return sk ? judge_kind_of(tag, sk) : 0;
	local = open_endpoint_query(tag, sk);
	form = read_address(local, address, length, !is_ipv6(sk));
	if (form == ADDRESS_UNREADABLE)
		return refuse_object(tag, CF_LIMIT);
	if (form == ADDRESS_READ && !cf_is_unspecified(local) && sk->sk_type == SOCK_STREAM &&
	    !may_choose_route(sock, CHOSE_SOURCE))
		return refuse_object(tag, CF_ISOLATION);
	error = form == ADDRESS_READ && local->port ? require_local_end(tag, sk) : 0;
	if (!error)
		end_handover(tag, sock->file);
	return error;
}

static __always_inline bool is_handed_listener(struct cf_tag *tag, const struct socket *sock,
					       const struct sock *sk)
{
	return sk->__sk_common.skc_state == TCP_LISTEN && was_handed_over(tag, sock->file);
}

LSM_HOOK(socket_listen, struct socket *sock)
{
	struct sock *sk = user_sock(sock);
	int error;

	if (!sk || is_handed_listener(tag, sock, sk))
		return 0;
	if (kind_of_sock(sk) != SOCKET_TCP)
		return judge_kind_of(tag, sk);
	read_local_end(open_endpoint_query(tag, sk), sk);
	error = require_local_end(tag, sk);
	if (error)
		return error;
	end_handover(tag, sock->file);
	note_server(tag, sk);
	return 0;
}

BLOCKING_LSM_HOOK(socket_accept, struct socket *sock, struct socket *accepted)
{
	const struct sock *sk = user_sock(sock);
	struct cf_inode_state *state;
	bool exempt;

	if (!sk)
		return 0;
	exempt = is_handed_listener(tag, sock, sk);
	if (kind_of_sock(sk) == SOCKET_UNIX)
		return judge_unix_accept(tag, sock, accepted, exempt);
	if (kind_of_sock(sk) != SOCKET_TCP)
		return judge_kind_of(tag, sk);
	read_local_end(open_endpoint_query(tag, sk), sk);
	state = socket_state_of(accepted, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!state)
		return refuse_object(tag, CF_LIMIT);
	*state = (struct cf_inode_state){.endpoint = tag->query.object.endpoint,
					 .exempt_sandbox = exempt ? tag->sandbox_id : 0,
					 .accepted = true};
	return exempt ? 0 : require_local_end(tag, sk);
}

/* For the address of a datagram or of a Fast Open, already in the query. Where 0.0.0.0 or [::]
 * leads depends on options that another thread could change after this check.
 */
static __always_inline int refuse_if_unspecified(struct cf_tag *tag, enum address_form form)
{
	if (form == ADDRESS_UNREADABLE)
		return refuse_object(tag, CF_LIMIT);
	return cf_is_unspecified(&tag->query.object.endpoint) ? refuse_object(tag, CF_ISOLATION)
							      : 0;
}

static __always_inline int judge_sendto(struct cf_tag *tag, const struct socket *sock,
					struct sock *sk, enum address_form form)
{
	struct cf_endpoint *peer = &tag->query.object.endpoint;
	struct cf_inode_state *state;
	int error;

	/* The kernel can't turn a datagram for an IPv6 address into one for an IPv4 address. */
	error = refuse_if_unspecified(tag, form)
			?: peer->ipv6 ? NOT_STEERED
				      : steer_lookup(tag, sock, sk);
	if (!error || error == NOT_STEERED)
		error = judge_datagram_peer(tag, steering_of(sk));
	if (!error && read_corked_peer(tag) && !is_resolver(tag, steering_of(sk)))
		error = require(tag, CF_NET_CONNECT);
	state = error ? NULL : socket_state_of(sock, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (state) {
		state->endpoint = *peer;
		state->sent = true;
	}
	return error;
}

/* TCP ignores an address, except to connect with Fast Open. */
static __always_inline enum address_form read_destination(struct cf_tag *tag, const struct sock *sk,
							  const struct msghdr *message)
{
	if (!message->msg_namelen || !has_endpoints(sk) ||
	    (sk->sk_type == SOCK_STREAM && !(message->msg_flags & MSG_FASTOPEN)))
		return ADDRESS_NONE;
	return read_address(open_endpoint_query(tag, sk), BPF_CORE_READ(message, msg_name),
			    message->msg_namelen, sk->sk_type == SOCK_DGRAM && !is_ipv6(sk));
}

BLOCKING_LSM_HOOK(socket_sendmsg, struct socket *sock, struct msghdr *message)
{
	struct sock *sk = user_sock(sock);
	enum address_form form;
	int error;

	tag->batch = message->msg_flags & MSG_BATCH ? (__u64)message : 0;
	tag->connecting = false;
	if (!sk)
		return 0;
	if (message->msg_controllen && kind_of_sock(sk) == SOCKET_UDP) {
		error = judge_control_messages(tag, address_of(message));
		if (error)
			return error;
	}
	form = read_destination(tag, sk, message);
	if (form != ADDRESS_NONE && sk->sk_type == SOCK_DGRAM) {
		error = judge_sendto(tag, sock, sk, form);
	} else {
		error = form != ADDRESS_NONE ? refuse_if_unspecified(tag, form)
						       ?: require_new_peer(tag, sock, sk)
					     : 0;
		error = error ?: judge_traffic(tag, sock, true);
	}
	/* A control message could choose a device for a query that is meant for the broker. */
	if (!error && message->msg_controllen && sk->sk_type == SOCK_DGRAM && steering_of(sk))
		return refuse_object(tag, CF_ISOLATION);
	return error;
}

BLOCKING_LSM_HOOK(socket_recvmsg, struct socket *sock)
{
	return judge_traffic(tag, sock, false);
}

/* This option reads from the connection. */
LSM_HOOK(socket_getsockopt, struct socket *sock, int level, int name)
{
	if (level != IPPROTO_TCP || name != TCP_ZEROCOPY_RECEIVE)
		return 0;
	return judge_traffic(tag, sock, false);
}

/* As a socket option, IP_RETOPTS only asks to be shown the options of what arrives. */
LSM_HOOK(socket_setsockopt, struct socket *sock, int level, int name)
{
	const struct sock *sk = user_sock(sock);
	const int family = sk ? sk->__sk_common.skc_family : AF_UNSPEC;

	if (!sk || (family != AF_INET && family != AF_INET6))
		return 0;
	if (chooses_device(level, name)) {
		if (may_choose_route(sock, CHOSE_DEVICE) &&
		    (sk->sk_type != SOCK_STREAM || level != SOL_SOCKET ||
		     may_choose_route(sock, CHOSE_SOURCE)))
			return 0;
	} else if (!is_routing_option(level, name) || (level == IPPROTO_IP && name == IP_RETOPTS)) {
		return 0;
	}
	return refuse(tag, CF_OBJECT_SOCKET_OPTION, level, name);
}
