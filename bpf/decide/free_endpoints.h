/* The endpoints that need no capability: a private network's loopback, a child's own servers
 * there, and the broker's proxy.
 */
#pragma once

#include "state/containers.h"
#include "state/family.h"
#include "state/namespaces.h"
#include <bpf/bpf_endian.h>

static __always_inline __u64 network_of(__u64 socket)
{
	return BPF_CORE_READ((struct sock *)socket, __sk_common.skc_net.net, net_cookie);
}

/* Whether the query's socket is in the network of a container whose sandbox this is. */
__noinline int is_in_own_container_network(const struct cf_tag *tag)
{
	const struct cf_container *container =
		tag && container_number(tag) ? container_with_network(tag, network_of(tag->socket))
					     : NULL;

	return tag && container && container->handle == tag->handle;
}

/* That of a private network, of a container, or of one that the sandbox has made. A child sandbox
 * does not get its parent's: it shares the namespace, and must not reach its parent's servers.
 */
__noinline int is_own_loopback(const struct cf_tag *tag)
{
	const struct cf_sandbox *sandbox = tag ? sandbox_of(tag) : NULL;
	const struct sock *sk;

	if (!tag || !sandbox || !cf_is_local(&tag->query.object.endpoint))
		return false;
	if (sandbox->network && network_of(tag->socket) == sandbox->network)
		return true;
	if (container_number(tag))
		return tag->query.object.endpoint.address[0] != CF_ENGINE_RESOLVER << 32 &&
		       is_in_own_container_network(tag);
	sk = (const struct sock *)tag->socket;
	return has_made_user_namespace(tag,
				       (__u64)BPF_CORE_READ(sk, __sk_common.skc_net.net, user_ns));
}

static __always_inline const struct cf_sandbox *top_of(const struct cf_tag *tag)
{
	const struct cf_sandbox *sandbox = sandbox_of(tag);

	return sandbox && sandbox->family ? entry_at(&cf_sandboxes, sandbox->family) : sandbox;
}

__noinline int is_child_in_private_network(const struct cf_tag *tag)
{
	const struct cf_sandbox *top = tag ? top_of(tag) : NULL;
	const struct cf_container *container;

	if (!tag)
		return false;
	if (container_number(tag)) {
		container = container_with_network(tag, network_of(tag->socket));
		return container && container->handle != tag->handle;
	}
	return top && top->network && top->id != tag->sandbox_id &&
	       network_of(tag->socket) == top->network;
}

/* There a child may serve TCP on random ports, as tests do. With SO_REUSEPORT it could take the
 * connections of a server that is not its own. Another thread can set that option for just the
 * moment of the call, so the group that the socket has joined counts too.
 */
__noinline int may_serve_as_child(const struct cf_tag *tag)
{
	const struct sock *sk = tag ? (const struct sock *)tag->socket : NULL;

	return tag && cf_is_random_port(&tag->query.object.endpoint) &&
	       is_child_in_private_network(tag) && BPF_CORE_READ(sk, sk_type) == SOCK_STREAM &&
	       !BPF_CORE_READ_BITFIELD_PROBED(&sk->__sk_common, skc_reuseport) &&
	       !BPF_CORE_READ(sk, sk_reuseport_cb);
}

static __always_inline bool is_free_endpoint(const struct cf_tag *tag, enum cf_class cls)
{
	return is_own_loopback(tag) || (cls == CF_NET_BIND && (is_in_own_container_network(tag) ||
							       may_serve_as_child(tag)));
}

/* For the query's socket, which is about to listen. */
static __always_inline void note_server(const struct cf_tag *tag, struct sock *sk)
{
	const struct cf_port key = {network_of(tag->socket), sk->__sk_common.skc_num};
	struct cf_server server = {tag->socket, 0, tag->handle};

	if (!may_serve_as_child(tag))
		return;
	server.cookie = bpf_get_socket_cookie(sk);
	bpf_map_update_elem(&cf_servers, &key, &server, BPF_ANY);
}

/* Whether a listener takes the connections to this peer, given that it has the port. */
static __always_inline bool takes_address(const struct sock_common *listener,
					  const struct cf_endpoint *peer)
{
	const __u32 ipv4 = bpf_ntohl(BPF_CORE_READ(listener, skc_rcv_saddr));
	const bool is_ipv6 = BPF_CORE_READ(listener, skc_family) == AF_INET6;
	const __u32 last = bpf_ntohl(BPF_CORE_READ(listener, skc_v6_rcv_saddr.in6_u.u6_addr32[3]));

	/* The word before the last tells :: and ::1 from an IPv4 address that is mapped. */
	if (peer->ipv6)
		return is_ipv6 && last <= 1 &&
		       !BPF_CORE_READ(listener, skc_v6_rcv_saddr.in6_u.u6_addr32[2]);
	if (is_ipv6 && BPF_CORE_READ_BITFIELD_PROBED(listener, skc_ipv6only))
		return false;
	return !ipv4 || (ipv4 == peer->address[0] >> 32 && (!is_ipv6 || last == ipv4));
}

/* Whether the TCP peer in the query is such a server, of this sandbox or of one beneath it. */
__noinline int is_own_server(const struct cf_tag *tag)
{
	const struct sock_common *listener;
	const struct cf_server *server;
	struct cf_port key;

	if (!tag || !cf_is_random_port(&tag->query.object.endpoint) ||
	    !is_child_in_private_network(tag))
		return false;
	key = (struct cf_port){network_of(tag->socket), tag->query.object.endpoint.port};
	server = bpf_map_lookup_elem(&cf_servers, &key);
	if (!server)
		return false;
	listener = (const struct sock_common *)server->socket;
	return BPF_CORE_READ(listener, skc_cookie.counter) == server->cookie &&
	       BPF_CORE_READ(listener, skc_state) == TCP_LISTEN &&
	       BPF_CORE_READ(listener, skc_num) == key.port &&
	       takes_address(listener, &tag->query.object.endpoint) &&
	       is_within(server->owner, tag->handle);
}

/* Whether the daemon listens for the broker in the network namespace of the query's socket. */
__noinline int is_broker_open(const struct cf_tag *tag)
{
	const __u64 network = tag ? network_of(tag->socket) : 0;
	const struct cf_listener *listener = bpf_map_lookup_elem(&cf_listeners, &network);
	const __u64 *serial =
		listener ? bpf_map_lookup_elem(&cf_open_files, &listener->file) : NULL;

	return listener && serial && *serial == listener->serial;
}

static __always_inline bool is_proxy(const struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);

	return config && cf_is_proxy(&tag->query.object.endpoint, config->proxy_port) &&
	       is_broker_open(tag);
}

static __always_inline void describe_caller(const struct cf_tag *tag, struct cf_caller *caller)
{
	caller->sandbox_id = tag->sandbox_id;
	caller->filter_epoch = tag->epoch;
	caller->pid = bpf_get_current_pid_tgid() >> 32;
	bpf_get_current_comm(caller->comm, sizeof(caller->comm));
}
