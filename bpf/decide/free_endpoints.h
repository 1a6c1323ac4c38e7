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

__noinline int is_proxy(const struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const struct cf_sandbox *top = tag ? sandbox_of(tag) : NULL;
	const __u64 *serial;
	__u64 file;

	if (!tag || !top || !config || !cf_is_proxy(&tag->query.object.endpoint, &config->proxy))
		return false;
	if (top->family)
		top = entry_at(&cf_sandboxes, top->family);
	if (top && top->network && network_of(tag->socket) == top->network)
		return true;
	file = config->proxy.file;
	serial = bpf_map_lookup_elem(&cf_open_files, &file);
	return serial && *serial == config->proxy.serial &&
	       network_of(tag->socket) == config->proxy.network;
}

static __always_inline void describe_caller(const struct cf_tag *tag, struct cf_caller *caller)
{
	caller->sandbox_id = tag->sandbox_id;
	caller->filter_epoch = tag->epoch;
	caller->pid = bpf_get_current_pid_tgid() >> 32;
	bpf_get_current_comm(caller->comm, sizeof(caller->comm));
}
