/* Options that would send a packet somewhere other than to the peer that was judged. */
#pragma once

#include "report/deny.h"

#include <asm/socket.h>

#define IP_LOCAL_PORT_RANGE 51
#define IPV6_2292RTHDR 5
#define IPV6_2292PKTOPTIONS 6
#define IPV6_NEXTHOP 9
#define IPV6_FLOWLABEL_MGR 32
#define IPV6_RTHDR 57
#define IPV6_TRANSPARENT 75
#define IPV6_UNICAST_IF 76

struct control_header {
	__u64 length;
	int level;
	int type;
};

struct control_scan {
	struct cf_tag *tag;
	const void *start;
	__u64 length;
};

/* A mark picks a routing table, and gets past firewall rules. A transparent socket takes traffic
 * for other hosts, and a range of one port is a port of one's own choosing. IPV6_2292PKTOPTIONS and
 * IPV6_FLOWLABEL_MGR can carry a routing header.
 */
static __always_inline bool is_routing_option(int level, int name)
{
	if (level == SOL_SOCKET)
		return name == SO_MARK;
	if (level == IPPROTO_IP)
		return name == IP_OPTIONS || name == IP_RETOPTS || name == IP_TRANSPARENT ||
		       name == IP_LOCAL_PORT_RANGE;
	return level == IPPROTO_IPV6 && (name == IPV6_RTHDR || name == IPV6_2292RTHDR ||
					 name == IPV6_NEXTHOP || name == IPV6_TRANSPARENT ||
					 name == IPV6_2292PKTOPTIONS || name == IPV6_FLOWLABEL_MGR);
}

static __always_inline bool chooses_device(int level, int name)
{
	if (level == SOL_SOCKET)
		return name == SO_BINDTODEVICE || name == SO_BINDTOIFINDEX;
	return (level == IPPROTO_IP && name == IP_UNICAST_IF) ||
	       (level == IPPROTO_IPV6 && name == IPV6_UNICAST_IF);
}

static long scan_control_message(__u32 step, struct control_scan *scan)
{
	struct cf_query *query = &scan->tag->query;
	const __u64 offset = query->position;
	struct control_header header;

	if (offset + sizeof(header) > scan->length) {
		query->reason = CF_ALLOWED;
		return 1;
	}
	if (bpf_probe_read_kernel(&header, sizeof(header), scan->start + offset))
		return 1;
	if (header.length < sizeof(header) || header.length > scan->length - offset) {
		query->reason = CF_ALLOWED; /* The kernel stops here too, with EINVAL. */
		return 1;
	}
	set_object(scan->tag, CF_OBJECT_SOCKET_OPTION, header.level, header.type, 0);
	query->position = offset + ((header.length + 7) & ~7ULL);
	return is_routing_option(header.level, header.type) ? 1 : 0;
}

__noinline int judge_control_messages(struct cf_tag *tag, __u64 message)
{
	const struct msghdr *header = (const struct msghdr *)message;
	struct control_scan scan = {tag, BPF_CORE_READ(header, msg_control),
				    BPF_CORE_READ(header, msg_controllen)};

	if (!tag)
		return -EPERM;
	set_object(tag, CF_OBJECT_SOCKET_OPTION, 0, 0, 0);
	tag->query.position = 0;
	tag->query.reason = CF_ISOLATION;
	bpf_loop(MAX_STEPS, scan_control_message, &scan, 0);
	return tag->query.reason == CF_ALLOWED ? 0 : refuse_object(tag, CF_ISOLATION);
}

/* Another thread could change a socket's route between a hook and the packet. So of each pair here,
 * a socket may do only one, and whichever comes second is refused.
 */
enum route_choice {
	/* Where a TCP connection to 0.0.0.0 or [::] leads depends on its own address and device. */
	CHOSE_SOURCE = 1,
	CHOSE_UNSPECIFIED_PEER = 2,
	/* A socket that is bound to a device would send the broker's packets out through it. */
	CHOSE_DEVICE = 4,
	CHOSE_BROKER = 8,
};

static __always_inline bool may_choose_route(const struct socket *sock, enum route_choice choice)
{
	const __u64 pair = choice < CHOSE_DEVICE ? CHOSE_SOURCE | CHOSE_UNSPECIFIED_PEER
						 : CHOSE_DEVICE | CHOSE_BROKER;
	struct cf_inode_state *state = socket_state_of(sock, BPF_LOCAL_STORAGE_GET_F_CREATE);

	return state && !(__sync_fetch_and_or(&state->route_choices, choice) & pair & ~choice);
}
