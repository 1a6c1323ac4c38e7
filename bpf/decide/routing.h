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

/* Where a TCP connection to 0.0.0.0 or [::] leads depends on the socket's own address and device.
 * Another thread could set those between the hook and the handshake. So a socket may either choose
 * its source or connect to such an address, and whichever comes second is refused.
 */
enum route_choice {
	CHOSE_SOURCE = 1,
	CHOSE_UNSPECIFIED_PEER = 2,
};

static __always_inline bool may_choose_route(const struct socket *sock, enum route_choice choice)
{
	struct cf_inode_state *state = socket_state_of(sock, BPF_LOCAL_STORAGE_GET_F_CREATE);

	return state && !(__sync_fetch_and_or(&state->route_choices, choice) & ~choice);
}
