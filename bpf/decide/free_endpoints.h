/* The endpoints that need no capability: a private network's loopback, and the broker's proxy. */
#pragma once

#include "state/tables.h"

static __always_inline __u64 network_of(__u64 socket)
{
	return BPF_CORE_READ((struct sock *)socket, __sk_common.skc_net.net, net_cookie);
}

/* A child sandbox does not get this: it shares the namespace, and must not reach its parent's
 * servers.
 */
__noinline int is_own_loopback(const struct cf_tag *tag)
{
	const struct cf_sandbox *sandbox = tag ? sandbox_of(tag) : NULL;

	if (!tag || !sandbox || !sandbox->network)
		return false;
	return cf_is_local(&tag->query.object.endpoint) &&
	       network_of(tag->socket) == sandbox->network;
}

static __always_inline const struct cf_sandbox *top_of(const struct cf_tag *tag)
{
	const struct cf_sandbox *sandbox = sandbox_of(tag);

	return sandbox && sandbox->family ? entry_at(&cf_sandboxes, sandbox->family) : sandbox;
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
