/* Hooks that keep a sandbox from attaching to a tap that is not its own, and a tap's filters on it.
 */
#pragma once

#include "decide/taps.h"
#include "hooks/hook.h"

#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>

#define NAME_BYTES 16
#define NO_CARRIER 0x40 /* IFF_NO_CARRIER */

/* The kernel skips such a program while another task is in it on the same CPU. These two run under
 * the RTNL lock, so that does not happen. Even then, a device that was not noted is refused.
 */
SEC("fexit/__dev_get_by_name")
int BPF_PROG(cf_tap_named, struct net *network, const char *name, struct net_device *found)
{
	struct cf_tag *tag = current_tag();

	if (!tag || is_deferred(tag) || SYSCALL_NUMBER(own_registers()) != __NR_ioctl)
		return 0;
	NAMED_DEVICE(tag) = address_of(found);
	NAMED_FLAGS(tag) = read_word(number_of(tag, name) + NAME_BYTES);
	return 0;
}

/* A device loses its filters here, when it is deleted or leaves its namespace. */
SEC("fentry/dev_shutdown")
int BPF_PROG(cf_tap_gone, struct net_device *device)
{
	const struct cf_tap_key key = key_of_device((const struct net_device *)address_of(device));
	struct cf_host *host = entry_at(&cf_host, 0);

	if (host && !bpf_map_delete_elem(&cf_taps, &key))
		atomic_add_ordered(host->taps_changed, 1);
	return 0;
}

/* The ioctl's own hook may have waived net:raw, for a binding that has ended since. */
static __always_inline int judge_unbound(struct cf_tag *tag)
{
	const int verdict = require_raw_tap(tag);

	tag->used_classes = 0;
	return verdict;
}

LSM_HOOK(tun_dev_open)
{
	const __u64 device = NAMED_DEVICE(tag);
	int verdict;

	/* Only its carrier tells the daemon that a tap is open. */
	if (!device || NAMED_FLAGS(tag) & NO_CARRIER) {
		set_object(tag, CF_OBJECT_TUN, 0, 0, 0);
		return refuse_object(tag, device ? CF_ISOLATION : CF_LIMIT);
	}
	verdict = judge_bound_tap(tag, device);
	return verdict == NOT_BOUND ? judge_unbound(tag) : verdict;
}

LSM_HOOK(tun_dev_create)
{
	return judge_unbound(tag);
}

struct request {
	struct nlmsghdr header;
	union {
		struct tcmsg control;
		struct ifinfomsg link;
	};
};

struct request_scan {
	const void *data;
	__u64 length;
	__u64 network;
	__u64 offset;
	__u64 link_end; /* While the attributes of a request about a device are being read. */
	__u32 is_bound, moves;
	__u64 refused;
};

static __always_inline bool is_filtered(__u64 network, __u32 index)
{
	const struct cf_tap_key key = {network, index};

	return bpf_map_lookup_elem(&cf_taps, &key);
}

static __always_inline bool is_reserved(__u64 network, const char *name)
{
	struct cf_tap_key key = {network};

	bpf_probe_read_kernel_str(key.name, sizeof(key.name), name);
	return bpf_map_lookup_elem(&cf_taps, &key);
}

/* Priority 0 stands for all filters in a deletion, and for a late one in an addition. */
static __always_inline bool would_remove_filters(const struct request *request)
{
	const __u32 type = request->header.nlmsg_type, parent = request->control.tcm_parent;
	const __u32 priority = TC_H_MAJ(request->control.tcm_info) >> 16;

	if (type == RTM_DELQDISC || type == RTM_NEWQDISC)
		return (TC_H_MAJ(parent) == TC_H_MAJ(TC_H_CLSACT) && parent != TC_H_ROOT) &&
		       (type == RTM_DELQDISC || (request->header.nlmsg_flags & NLM_F_REPLACE));
	if (TC_H_MAJ(parent) != TC_H_MAJ(TC_H_CLSACT))
		return false;
	return type == RTM_DELCHAIN || (type == RTM_DELTFILTER && priority <= CF_FILTER_PRIORITY) ||
	       (type == RTM_NEWTFILTER && priority == CF_FILTER_PRIORITY);
}

/* Reads one request, or one attribute. It is global, so that the verifier does not try each offset.
 */
__noinline int scan_once(struct request_scan *scan)
{
	struct request request = {};
	struct nlattr attribute = {};

	if (!scan)
		return true;
	if (scan->offset < scan->link_end) {
		bpf_probe_read_kernel(&attribute, sizeof(attribute), scan->data + scan->offset);
		scan->moves |= (attribute.nla_type & NLA_TYPE_MASK) == IFLA_NET_NS_FD ||
			       (attribute.nla_type & NLA_TYPE_MASK) == IFLA_NET_NS_PID;
		if ((attribute.nla_type & NLA_TYPE_MASK) == IFLA_IFNAME)
			scan->is_bound |= is_reserved(scan->network, scan->data + scan->offset +
									     sizeof(attribute));
		scan->refused = scan->is_bound & scan->moves;
		scan->offset += NLA_ALIGN(attribute.nla_len);
		if (attribute.nla_len < sizeof(attribute) || scan->offset > scan->link_end)
			scan->offset = scan->link_end;
		return scan->refused;
	}
	if (scan->offset + NLMSG_LENGTH(sizeof(request.link)) > scan->length)
		return true;
	bpf_probe_read_kernel(&request, sizeof(request), scan->data + scan->offset);
	if (request.header.nlmsg_len < sizeof(request.header))
		return true;
	if (request.header.nlmsg_type != RTM_NEWLINK && request.header.nlmsg_type != RTM_SETLINK) {
		scan->refused = would_remove_filters(&request) &&
				is_filtered(scan->network, request.control.tcm_ifindex);
	} else {
		scan->is_bound = is_filtered(scan->network, request.link.ifi_index);
		scan->moves = false;
		scan->link_end = scan->offset + NLMSG_ALIGN(request.header.nlmsg_len);
		scan->offset += NLMSG_LENGTH(sizeof(request.link));
		return false;
	}
	scan->offset += NLMSG_ALIGN(request.header.nlmsg_len);
	return scan->refused;
}

static long scan_request(__u32 step, struct request_scan *scan)
{
	return scan_once(scan) ? 1 : 0;
}

/* Scripts that shape a tap's traffic often start by deleting its qdisc. That, or a move to another
 * namespace, would leave a running guest unjudged.
 */
SEC("lsm/netlink_send")
int BPF_PROG(cf_keep_filters, struct sock *sk, struct sk_buff *buffer)
{
	const struct cf_host *host = entry_at(&cf_host, 0);
	struct request_scan scan = {};

	if (!host || sk->sk_protocol != NETLINK_ROUTE ||
	    host->daemon_pid == bpf_get_current_pid_tgid() >> 32)
		return 0;
	scan.data = BPF_CORE_READ(buffer, data);
	scan.length = BPF_CORE_READ(buffer, len);
	scan.network = BPF_CORE_READ(sk, __sk_common.skc_net.net, net_cookie);
	bpf_loop(MAX_STEPS, scan_request, &scan, 0);
	return as_verdict(scan.refused ? -EPERM : 0);
}
