/* Unix sockets: a sandbox's own are free, and those served from outside need unix:connect. */
#pragma once

#include "decide/paths.h"
#include "state/handover.h"

#define SUN_PATH_OFFSET 2
#define AUTOBIND_DIGITS 5

static __always_inline const struct unix_sock *as_unix(const struct sock *sk)
{
	return (const struct unix_sock *)address_of(sk);
}

static __always_inline __u64 text_of(const struct unix_address *name)
{
	return (__u64)name + bpf_core_field_offset(struct unix_address, name) + SUN_PATH_OFFSET;
}

static __always_inline bool is_abstract(const struct unix_address *name)
{
	char first = 1;

	bpf_probe_read_kernel(&first, sizeof(first), (const void *)text_of(name));
	return !first;
}

enum daemon_socket {
	NOT_THE_DAEMON,
	ADMIN_SOCKET,
	AGENT_SOCKET,
};

/* Which of the daemon's sockets `server` is, or was accepted from. */
__noinline enum daemon_socket daemon_socket_of(__u64 server)
{
	const struct inode *inode =
		BPF_CORE_READ((const struct unix_sock *)server, path.dentry, d_inode);
	const struct cf_config *config = entry_at(&cf_config, 0);
	struct cf_inode_id id;

	if (!inode || !config)
		return NOT_THE_DAEMON;
	id = identify(inode);
	if (same_inode(&id, &config->admin_socket))
		return ADMIN_SOCKET;
	return same_inode(&id, &config->agent_socket) ? AGENT_SOCKET : NOT_THE_DAEMON;
}

/* A socket that passes credentials gets an abstract name of five hex digits from the kernel. */
__noinline int is_autobind_name(__u64 address)
{
	const struct unix_address *name = (const struct unix_address *)address;
	char text[1 + AUTOBIND_DIGITS];

	if (BPF_CORE_READ(name, len) != SUN_PATH_OFFSET + sizeof(text) ||
	    bpf_probe_read_kernel(text, sizeof(text), (const void *)text_of(name)) || text[0])
		return false;
	for (int i = 1; i <= AUTOBIND_DIGITS; i++) {
		if ((text[i] < '0' || text[i] > '9') && (text[i] < 'a' || text[i] > 'f'))
			return false;
	}
	return true;
}

static __always_inline bool has_chosen_name(const struct unix_sock *sk)
{
	const struct unix_address *name = BPF_CORE_READ(sk, addr);

	return name && !is_autobind_name((__u64)name);
}

/* A server that has closed no longer has a path. The data that it left unread is judged by the
 * capability that allowed the connection.
 */
__noinline int judge_closed_server(struct cf_tag *tag, __u32 slot, __u64 id, bool leased)
{
	const struct cf_capability *capability = entry_at(&cf_capabilities, slot);
	const struct cf_sandbox *sandbox;
	struct cf_query *query;

	if (!tag)
		return -EPERM;
	query = &tag->query;
	set_object(tag, CF_OBJECT_UNIX_SOCKET, 0, 0, 0);
	query->cls = CF_UNIX_CONNECT;
	query->capability = id;
	tag->used_classes &= UNDECIDED; /* This call can't block. */
	query->reason = id && capability && capability->id == id
				? capability_reason(query, capability, leased)
				: CF_NO_CAPABILITY;
	sandbox = sandbox_of(tag);
	if (!id && sandbox && sandbox->learning)
		return 0;
	if (query->reason == CF_ALLOWED)
		query->reason = policy_reason(tag, MATCH_ALLOW);
	return query->reason == CF_ALLOWED ? 0 : deny(tag, cf_errno_for(query->reason));
}

#define SERVER_CLOSED 1

/* Judges reaching a socket that has a name. Returns 0, a negative errno, or SERVER_CLOSED. */
__noinline int judge_server(struct cf_tag *tag, __u64 address)
{
	const struct unix_sock *server = (const struct unix_sock *)address;
	const struct unix_address *name = BPF_CORE_READ(server, addr);
	struct cf_step start;

	if (!tag)
		return -EPERM;
	open_query(tag);
	note_use_of_class(tag, CF_UNIX_CONNECT);
	if (!is_abstract(name)) {
		start = step_at(BPF_CORE_READ(server, path.mnt),
				(__u64)BPF_CORE_READ(server, path.dentry));
		if (!start.dentry || !BPF_CORE_READ(server, path.mnt))
			return SERVER_CLOSED;
		set_path(tag, start, UNOWNED);
		return require_path(tag, CF_UNIX_CONNECT);
	}
	set_object(tag, CF_OBJECT_ABSTRACT, 0, 0, 0);
	tag->query.place.start =
		(struct cf_step){BPF_CORE_READ(name, len) - SUN_PATH_OFFSET - 1, text_of(name) + 1};
	if (!locate_abstract(tag))
		return refuse_place(tag, CF_UNIX_CONNECT, CF_LIMIT);
	if (decide(tag, CF_UNIX_CONNECT) != CF_ALLOWED)
		return deny_place(tag);
	return tag->query.waived ? record_use_of_place(tag) : 0;
}

static __always_inline bool is_own_socket(const struct cf_tag *tag, const struct socket *sock)
{
	return has_made(tag, socket_state_of(sock, 0));
}

static __always_inline int refuse_for_lack_of_room(struct cf_tag *tag)
{
	set_object(tag, CF_OBJECT_UNIX_SOCKET, 0, 0, 0);
	return refuse_object(tag, CF_LIMIT);
}

static __always_inline int claim_socket(struct cf_tag *tag, const struct socket *sock)
{
	struct cf_inode_state *state = socket_state_of(sock, BPF_LOCAL_STORAGE_GET_F_CREATE);

	if (!state)
		return refuse_for_lack_of_room(tag);
	state->owner = tag->handle;
	return 0;
}

/* A sandbox owns a socket once it names it, or accepts it from one of its own listeners. */
static __always_inline int judge_unix_bind(struct cf_tag *tag, const struct socket *sock,
					   const struct sock *sk)
{
	if (BPF_CORE_READ(as_unix(sk), addr))
		return 0; /* The kernel refuses a second name. */
	return claim_socket(tag, sock);
}

static __always_inline int judge_unix_accept(struct cf_tag *tag, const struct socket *listener,
					     const struct socket *accepted, bool handed_over)
{
	struct cf_inode_state *state;

	if (!handed_over && !is_own_socket(tag, listener))
		return refuse(tag, CF_OBJECT_UNIX_SOCKET, 0, 0);
	state = socket_state_of(accepted, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!state)
		return refuse_for_lack_of_room(tag);
	state->owner = tag->handle;
	state->exempt_sandbox = tag->sandbox_id;
	return 0;
}

/* No capability is needed for the sandbox's own connections, handed-over sockets or socket pairs.
 */
static __always_inline int judge_unix_traffic(struct cf_tag *tag, const struct socket *sock,
					      const struct sock *sk)
{
	const struct unix_sock *self = as_unix(sk);
	const struct unix_sock *peer = (const struct unix_sock *)BPF_CORE_READ(self, peer);
	const struct cf_inode_state *state = socket_state_of(sock, 0);
	enum daemon_socket target;
	int verdict;

	if (state && state->exempt_sandbox == tag->sandbox_id)
		return 0;
	target = peer ? daemon_socket_of((__u64)peer) : NOT_THE_DAEMON;
	if (target != NOT_THE_DAEMON || (state && state->to_daemon))
		return refuse(tag,
			      target == ADMIN_SOCKET ? CF_OBJECT_ADMIN_SOCKET
						     : CF_OBJECT_UNIX_SOCKET,
			      0, 0);
	if (was_handed_over(tag, sock->file))
		return 0;
	if (!peer || (!has_chosen_name(peer) && !(state && state->connected_by))) {
		if (!has_chosen_name(self) || has_made(tag, state))
			return 0;
		/* This is the server's end of a connection, passed in from outside. */
		return refuse(tag, CF_OBJECT_UNIX_SOCKET, 0, 0);
	}
	verdict = judge_server(tag, (__u64)peer);
	if (verdict != SERVER_CLOSED)
		return verdict;
	if (!state || state->connected_by != tag->sandbox_id)
		return judge_closed_server(tag, 0, 0, false);
	return judge_closed_server(tag, state->capability_slot, state->capability, state->leased);
}
