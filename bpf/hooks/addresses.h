/* The cgroup programs that see a socket's addresses. They send a steered socket's traffic to the
 * broker, and show the program the peer that it asked for. Each runs after the LSM hook of its
 * call.
 */
#pragma once

#include "decide/steering.h"

#define PASS 1
#define REFUSE 0

static __always_inline struct cf_steering *steering_in(struct bpf_sock_addr *ctx)
{
	struct bpf_sock *sk = ctx->sk;

	return sk ? bpf_sk_storage_get(&cf_steering, sk, NULL, 0) : NULL;
}

static __always_inline void write_address(struct bpf_sock_addr *ctx, const struct cf_endpoint *to,
					  bool ipv6)
{
	const __u64 high = to->ipv6 ? to->address[0] : 0;
	const __u64 low = to->ipv6 ? to->address[1] : 0xffffULL << 32 | to->address[0] >> 32;

	ctx->user_port = bpf_htons(to->port);
	if (!ipv6) {
		ctx->user_ip4 = bpf_htonl((__u32)low);
		return;
	}
	ctx->user_ip6[0] = bpf_htonl(high >> 32);
	ctx->user_ip6[1] = bpf_htonl((__u32)high);
	ctx->user_ip6[2] = bpf_htonl(low >> 32);
	ctx->user_ip6[3] = bpf_htonl((__u32)low);
}

/* A socket that waits for the broker's answers may read with no capability. So it must hold no
 * datagram yet, and from now on it gets none from another host.
 */
static __always_inline bool keep_to_loopback(struct bpf_sock_addr *ctx,
					     struct cf_steering *steering)
{
	const struct sock *sk = (const struct sock *)steering->socket;
	int device = LOOPBACK_DEVICE;

	if (!steering->is_local || ctx->sk->bound_dev_if != device) {
		steering->is_local = false;
		steering->is_local = (ctx->sk->bound_dev_if == device ||
				      !bpf_setsockopt(ctx, SOL_SOCKET, SO_BINDTOIFINDEX, &device,
						      sizeof(device))) &&
				     !BPF_CORE_READ(sk, sk_backlog.rmem_alloc.counter);
	}
	return steering->is_local;
}

static __always_inline int steer(struct bpf_sock_addr *ctx, bool ipv6)
{
	const bool is_stream = ctx->type == SOCK_STREAM;
	struct cf_steering *steering;

	if (!is_stream && ctx->user_port != bpf_htons(CF_DNS_PORT))
		return PASS;
	steering = steering_in(ctx);
	if (!steering)
		return PASS;
	if (!is_stream && !keep_to_loopback(ctx, steering))
		return REFUSE;
	write_address(ctx, &steering->broker, ipv6);
	return PASS;
}

SEC("cgroup/connect4")
int cf_connect4(struct bpf_sock_addr *ctx)
{
	return steer(ctx, false);
}

SEC("cgroup/connect6")
int cf_connect6(struct bpf_sock_addr *ctx)
{
	return steer(ctx, true);
}

/* sendmmsg skips the LSM for an entry that repeats the previous address, although its control
 * messages are its own. UDP runs the two sendmsg programs for every entry, and the msghdr is the
 * same one.
 */
static __always_inline bool refuses_batch_entry(struct bpf_sock_addr *ctx)
{
	struct cf_tag *tag = current_tag();
	const struct msghdr *message = tag ? (const struct msghdr *)tag->batch : NULL;

	if (!tag || !message)
		return false;
	if (!steering_in(ctx))
		return judge_control_messages(tag, tag->batch);
	return BPF_CORE_READ(message, msg_controllen) || !may_use_broker(tag);
}

SEC("cgroup/sendmsg4")
int cf_sendmsg4(struct bpf_sock_addr *ctx)
{
	return refuses_batch_entry(ctx) ? REFUSE : steer(ctx, false);
}

SEC("cgroup/sendmsg6")
int cf_sendmsg6(struct bpf_sock_addr *ctx)
{
	return refuses_batch_entry(ctx) ? REFUSE : PASS;
}

static __always_inline int show_peer(struct bpf_sock_addr *ctx, bool ipv6)
{
	const __u32 address = bpf_ntohl(ipv6 ? ctx->user_ip6[3] : ctx->user_ip4);
	const struct cf_steering *steering = address >> 24 == 127 ? steering_in(ctx) : NULL;

	if (steering && address == steering->broker.address[0] >> 32 &&
	    ctx->user_port == bpf_htons(steering->broker.port))
		write_address(ctx, &steering->peer, ipv6);
	return PASS;
}

SEC("cgroup/getpeername4")
int cf_getpeername4(struct bpf_sock_addr *ctx)
{
	return show_peer(ctx, false);
}

SEC("cgroup/getpeername6")
int cf_getpeername6(struct bpf_sock_addr *ctx)
{
	return show_peer(ctx, true);
}

SEC("cgroup/recvmsg4")
int cf_recvmsg4(struct bpf_sock_addr *ctx)
{
	return show_peer(ctx, false);
}

SEC("cgroup/recvmsg6")
int cf_recvmsg6(struct bpf_sock_addr *ctx)
{
	return show_peer(ctx, true);
}
