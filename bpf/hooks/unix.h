/* The hooks on connecting and sending to a Unix socket. */
#pragma once

#include "decide/unix.h"
#include "hooks/hook.h"

/* Both sockets are locked, and the connection can no longer fail. */
static __always_inline int judge_unix_connect(struct cf_tag *tag, const struct socket *client,
					      const struct socket *server,
					      const struct sock *server_sk)
{
	const bool own = is_own_socket(tag, server);
	struct cf_inode_state *state;
	int error;

	if (daemon_socket_of((__u64)as_unix(server_sk)) == ADMIN_SOCKET)
		return refuse(tag, CF_OBJECT_ADMIN_SOCKET, 0, 0);
	error = own ? 0 : judge_server(tag, (__u64)as_unix(server_sk));
	if (error)
		return error < 0 ? error : -ECONNREFUSED;
	state = socket_state_of(client, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!state)
		return refuse_for_lack_of_room(tag);
	state->exempt_sandbox = own ? tag->sandbox_id : 0;
	state->connected_by = tag->sandbox_id;
	if (!has_chosen_name(as_unix(client->sk)))
		state->owner = tag->handle; /* So that our own servers can answer it. */
	state->capability = own ? 0 : tag->query.capability;
	state->capability_slot = tag->query.capability_slot;
	state->leased = tag->query.leased;
	end_handover(tag, client->file);
	return 0;
}

/* Stores the caller's sandbox on the daemon's end of the connection, so no pid can race. */
static __always_inline int connect_to_daemon(struct cf_tag *tag, const struct socket *client,
					     struct sock *accepted)
{
	struct cf_caller *caller;
	struct cf_inode_state *state;

	if (!may_connect_to_daemon(tag))
		return -EBUSY;
	caller = bpf_sk_storage_get(&cf_callers, accepted, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	state = socket_state_of(client, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!caller || !state)
		return refuse_for_lack_of_room(tag);
	describe_caller(tag, caller);
	state->to_daemon = true;
	state->exempt_sandbox = state->connected_by = tag->sandbox_id;
	state->capability = 0;
	end_handover(tag, client->file);
	return 0;
}

LSM_HOOK(unix_stream_connect, struct sock *client, struct sock *listener, struct sock *accepted)
{
	const struct cf_caller *expected = bpf_sk_storage_get(&cf_callers, listener, NULL, 0);
	struct socket *sock = client->sk_socket;

	/* The kernel connects in a crashing task, to where core_pattern sends its core dump. */
	if (!sock || BPF_CORE_READ_BITFIELD(client, sk_kern_sock))
		return 0;
	if (expected && expected->sandbox_id != tag->sandbox_id)
		return refuse(tag, CF_OBJECT_UNIX_SOCKET, 0, 0);
	if (expected || daemon_socket_of((__u64)as_unix(listener)) == AGENT_SOCKET)
		return connect_to_daemon(tag, sock, accepted);
	return judge_unix_connect(tag, sock, listener->sk_socket, listener);
}

/* Owns a sender that has an autobind name, so that the sandbox's own server can answer it. */
static __always_inline int claim_autobound_sender(struct cf_tag *tag, const struct socket *sock,
						  const struct sock *sk)
{
	if (!BPF_CORE_READ(as_unix(sk), addr) || has_chosen_name(as_unix(sk)))
		return 0;
	return claim_socket(tag, sock);
}

/* A datagram to the socket's own peer was judged as traffic. */
LSM_HOOK(unix_may_send, struct socket *sock, struct socket *other)
{
	const struct sock *sk = sock->sk, *other_sk = other->sk;
	const __u64 server = (__u64)as_unix(other_sk);
	int error;

	if (tag->connecting)
		return judge_unix_connect(tag, sock, other, other_sk);
	if ((__u64)BPF_CORE_READ(as_unix(sk), peer) == server)
		return 0;
	if (is_own_socket(tag, other))
		return claim_autobound_sender(tag, sock, sk);
	error = judge_server(tag, server);
	return error > 0 ? -ECONNREFUSED : error;
}
