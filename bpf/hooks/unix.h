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
	struct cf_note *note;
	int error;

	if (door_of((__u64)as_unix(server_sk)) == ADMIN_DOOR)
		return refuse(tag, CF_OBJECT_ADMIN_SOCKET, 0, 0);
	error = own ? 0 : judge_server(tag, (__u64)as_unix(server_sk));
	if (error)
		return error < 0 ? error : -ECONNREFUSED;
	note = note_of(client, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!note)
		return refuse_for_lack_of_room(tag);
	note->exempt_sandbox = own ? tag->sandbox_id : 0;
	note->connected_by = tag->sandbox_id;
	if (!has_chosen_name(as_unix(client->sk)))
		note->owner = tag->handle; /* So that our own servers can answer it. */
	note->capability = own ? 0 : tag->query.capability;
	note->capability_slot = tag->query.capability_slot;
	note->leased = tag->query.leased;
	end_handover(tag, client->file);
	return 0;
}

/* Stamps the daemon's end with the caller, which spares the daemon any race with a pid. */
static __always_inline int call_daemon(struct cf_tag *tag, const struct socket *client,
				       struct sock *accepted)
{
	struct cf_caller *caller;
	struct cf_note *note;

	if (!may_call_daemon(tag))
		return -EBUSY;
	caller = bpf_sk_storage_get(&cf_callers, accepted, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	note = note_of(client, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!caller || !note)
		return refuse_for_lack_of_room(tag);
	describe_caller(tag, caller);
	note->speaks = true;
	note->exempt_sandbox = note->connected_by = tag->sandbox_id;
	note->capability = 0;
	end_handover(tag, client->file);
	return 0;
}

GUARD(unix_stream_connect, struct sock *client, struct sock *listener, struct sock *accepted)
{
	const struct cf_caller *expected = bpf_sk_storage_get(&cf_callers, listener, NULL, 0);
	struct socket *sock = client->sk_socket;

	/* The kernel connects in a crashing task, to where core_pattern sends its core dump. */
	if (!sock || BPF_CORE_READ_BITFIELD(client, sk_kern_sock))
		return 0;
	if (expected && expected->sandbox_id != tag->sandbox_id)
		return refuse(tag, CF_OBJECT_UNIX_SOCKET, 0, 0);
	if (expected || door_of((__u64)as_unix(listener)) == AGENT_DOOR)
		return call_daemon(tag, sock, accepted);
	return judge_unix_connect(tag, sock, listener->sk_socket, listener);
}

/* So that a server of ours can answer a sender that the kernel named. */
static __always_inline int adopt_sender(struct cf_tag *tag, const struct socket *sock,
					const struct sock *sk)
{
	struct cf_note *note;

	if (!BPF_CORE_READ(as_unix(sk), addr) || has_chosen_name(as_unix(sk)))
		return 0;
	note = note_of(sock, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!note)
		return refuse_for_lack_of_room(tag);
	note->owner = tag->handle;
	return 0;
}

/* A datagram to the socket's own peer was judged as traffic. */
GUARD(unix_may_send, struct socket *sock, struct socket *other)
{
	const struct sock *sk = sock->sk, *other_sk = other->sk;
	const __u64 server = (__u64)as_unix(other_sk);
	int error;

	if (tag->connecting)
		return judge_unix_connect(tag, sock, other, other_sk);
	if ((__u64)BPF_CORE_READ(as_unix(sk), peer) == server)
		return 0;
	if (is_own_socket(tag, other))
		return adopt_sender(tag, sock, sk);
	error = judge_server(tag, server);
	return error > 0 ? -ECONNREFUSED : error;
}
