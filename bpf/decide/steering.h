/* Decides which connections and look-ups go to the broker, and tells the daemon whose they are.
 * hooks/addresses.h then changes their destination.
 */
#pragma once

#include "decide/endpoints.h"
#include "decide/hosts.h"
#include "decide/routing.h"

#define LOOPBACK_DEVICE 1

static __always_inline struct cf_steering *steering_of(struct sock *sk)
{
	return bpf_sk_storage_get(&cf_steering, sk, NULL, 0);
}

/* Whether the peer in the query is the broker's address for this socket's look-ups. */
static __always_inline bool is_resolver(const struct cf_tag *tag,
					const struct cf_steering *steering)
{
	return steering && same_endpoint(&steering->broker, &tag->query.object.endpoint);
}

/* The same, where no other host can have sent what the socket holds. A send can fail before it has
 * bound the socket to the device, and a disconnect undoes that.
 */
static __always_inline bool hears_only_resolver(const struct cf_tag *tag, struct sock *sk)
{
	const struct cf_steering *steering = steering_of(sk);

	return steering && is_resolver(tag, steering) && steering->is_local &&
	       sk->__sk_common.skc_bound_dev_if == LOOPBACK_DEVICE;
}

/* `steering` is null for a program that calls the proxy itself. */
__noinline int announce_to_broker(struct cf_tag *tag, const struct cf_steering *steering,
				  __u64 cookie)
{
	struct cf_proxied proxied = {};

	if (!tag || !may_use_broker(tag))
		return -EBUSY;
	describe_caller(tag, &proxied.caller);
	if (steering) {
		proxied.peer = steering->peer;
		proxied.host = steering->host.keys[0];
		proxied.purpose = steering->purpose;
	}
	return bpf_map_update_elem(&cf_proxied, &cookie, &proxied, BPF_ANY)
		       ? refuse_object(tag, CF_LIMIT)
		       : 0;
}

static __always_inline bool may_go_to_broker(const struct socket *sock, const struct sock *sk)
{
	return may_choose_route(sock, CHOSE_BROKER) &&
	       sk->__sk_common.skc_bound_dev_if <= LOOPBACK_DEVICE;
}

/* Whether the peer in the query is a name server for which the broker should answer. */
__noinline int is_for_resolver(struct cf_tag *tag, __u32 by_udp)
{
	if (!tag || tag->query.object.endpoint.port != CF_DNS_PORT || !is_broker_open(tag))
		return false;
	return is_own_loopback(tag) || lacks_name_server(tag, by_udp);
}

static __always_inline struct cf_steering *start_steering(struct sock *sk, __u32 broker)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_steering *steering;

	if (!config)
		return NULL;
	steering = bpf_sk_storage_get(&cf_steering, sk, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (steering)
		set_ipv4(&steering->broker, bpf_htonl(broker), config->proxy_port);
	return steering;
}

/* For a datagram socket's new peer, which is in the query. If this returns 0, the query has the
 * broker's address instead.
 */
static __always_inline int steer_lookup(struct cf_tag *tag, const struct socket *sock,
					struct sock *sk)
{
	struct cf_endpoint *peer = &tag->query.object.endpoint;
	struct cf_steering *steering;

	if (peer->port != CF_DNS_PORT || (!steering_of(sk) && !is_for_resolver(tag, true)))
		return NOT_STEERED;
	if (!may_go_to_broker(sock, sk))
		return refuse_object(tag, CF_ISOLATION);
	steering = start_steering(sk, cf_resolver_address(bpf_get_socket_cookie(sk)));
	if (!steering)
		return refuse_object(tag, CF_LIMIT);
	steering->purpose = CF_FOR_LOOKUP;
	steering->socket = tag->socket;
	steering->cookie = bpf_get_socket_cookie(sk);
	steering->peer = *peer;
	*peer = steering->broker;
	return 0;
}

/* Only steered queries may go there, since those are paced. */
static __always_inline bool is_port_of_lookups(const struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const struct cf_endpoint *peer = &tag->query.object.endpoint;

	return config && peer->port == config->proxy_port && !peer->ipv6 && cf_is_local(peer) &&
	       is_broker_open(tag);
}

/* For a datagram to the peer in the query. */
__noinline int judge_datagram_peer(struct cf_tag *tag, const struct cf_steering *steering)
{
	if (!tag)
		return -EPERM;
	if (!steering || !is_resolver(tag, steering))
		return require(tag, CF_NET_CONNECT)
			       ?: is_port_of_lookups(tag) ? refuse_object(tag, CF_ISOLATION)
							  : 0;
	return is_broker_open(tag) ? announce_to_broker(tag, steering, steering->cookie)
				   : -ECONNREFUSED;
}

/* A steered connection is judged by what the program asked for, at each use. */
__noinline int judge_steered_stream(struct cf_tag *tag, const struct cf_steering *steering)
{
	if (!tag || !steering || steering->purpose == CF_FOR_LOOKUP)
		return 0;
	if (steering->purpose == CF_FOR_NAME) {
		set_host(tag, &steering->host, steering->peer.port);
		return require_host(tag);
	}
	set_peer(tag, &steering->peer);
	return require(tag, CF_NET_CONNECT);
}

static __always_inline bool leaves_private_network(const struct cf_tag *tag)
{
	const struct cf_sandbox *top = top_of(tag);

	return top && top->network && !cf_is_local(&tag->query.object.endpoint) &&
	       network_of(tag->socket) == top->network;
}

/* Judges the TCP peer in the query. Returns an errno, or how the connection is to be made. */
static __always_inline int choose_steering(struct cf_tag *tag)
{
	int verdict = judge_by_names(tag);

	if (verdict != NOT_STEERED)
		return verdict ?: CF_FOR_NAME;
	if (is_for_resolver(tag, false))
		return CF_FOR_LOOKUP;
	verdict = require(tag, CF_NET_CONNECT);
	return verdict ?: leaves_private_network(tag) ? CF_FOR_ADDRESS : CF_NOT_STEERED;
}

/* From here on only this sandbox may use the socket. One that is connected already may be another
 * sandbox's, so the daemon is told nothing new of it.
 */
static __always_inline int connect_to_broker(struct cf_tag *tag, const struct socket *sock,
					     struct sock *sk)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_inode_state *state;
	int error;

	if (sk->__sk_common.skc_dport)
		return 0;
	state = socket_state_of(sock, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!state || !config)
		return refuse_object(tag, CF_LIMIT);
	error = announce_to_broker(tag, steering_of(sk), bpf_get_socket_cookie(sk));
	if (error)
		return error;
	set_ipv4(&state->endpoint, bpf_htonl(CF_IPV4_LOOPBACK), config->proxy_port);
	state->exempt_sandbox = tag->sandbox_id;
	state->to_daemon = true;
	return 0;
}

/* The connection stays the sandbox's own once the listener has closed. */
static __always_inline int connect_to_own_server(struct cf_tag *tag, const struct socket *sock)
{
	struct cf_inode_state *state = socket_state_of(sock, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!state)
		return refuse_object(tag, CF_LIMIT);
	state->endpoint = tag->query.object.endpoint;
	state->exempt_sandbox = tag->sandbox_id;
	return 0;
}

/* For a TCP socket's new peer, which is in the query. One that has called the broker may get no
 * other peer, but a program may repeat its connect to learn how that went.
 */
static __always_inline int connect_stream(struct cf_tag *tag, const struct socket *sock,
					  struct sock *sk, bool has_called_broker)
{
	const struct cf_endpoint peer = tag->query.object.endpoint;
	struct cf_steering *steering = steering_of(sk);
	int purpose = CF_NOT_STEERED;

	if (steering) {
		if (!same_endpoint(&steering->peer, &peer))
			return refuse_object(tag, CF_ISOLATION);
		purpose = judge_steered_stream(tag, steering);
	} else if (!is_proxy(tag)) {
		if (has_called_broker)
			return refuse_object(tag, CF_ISOLATION);
		if (is_own_server(tag))
			return connect_to_own_server(tag, sock);
		purpose = choose_steering(tag);
		if (purpose == CF_NOT_STEERED)
			return 0;
	}
	if (purpose < 0)
		return purpose;
	if (!is_broker_open(tag))
		return -ECONNREFUSED;
	if (!may_go_to_broker(sock, sk))
		return refuse_object(tag, CF_ISOLATION);
	if (purpose != CF_NOT_STEERED) {
		steering = start_steering(sk, CF_IPV4_LOOPBACK);
		if (!steering)
			return refuse_object(tag, CF_LIMIT);
		steering->purpose = purpose;
		steering->peer = peer;
		steering->host = tag->query.place.host;
	}
	return connect_to_broker(tag, sock, sk);
}
