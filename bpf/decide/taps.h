/* Who may use a tap device. One that is bound is its sandbox's alone, and needs no net:raw, since
 * each of its packets is judged. Any other needs net:raw.
 */
#pragma once

#include "decide/require.h"

#include <linux/if_tun.h>
#include <linux/ioctl.h>
#include <linux/sockios.h>

/* A verdict that is neither 0 nor an errno: no binding has a part in this. */
#define NOT_BOUND 1

static __always_inline __u64 read_word(__u64 address)
{
	__u64 word = 0;

	read_kernel(&word, sizeof(word), (const void *)address);
	return word;
}

/* The net_device behind an open /dev/net/tun, or 0. It is 0 too until some tap has been bound. */
__noinline __u64 device_of_tun(__u64 file)
{
	const struct cf_host *host = entry_at(&cf_host, 0);
	const __u64 queue = (__u64)BPF_CORE_READ((struct file *)file, private_data);
	__u64 tun;

	if (!host || !queue || !load_acquire(host->tun_offsets[2]))
		return 0;
	tun = read_word(queue + host->tun_offsets[0]) ?: read_word(queue + host->tun_offsets[1]);
	return tun ? read_word(tun + host->tun_offsets[2]) : 0;
}

static __always_inline struct cf_tap_key key_of_device(const struct net_device *device)
{
	return (struct cf_tap_key){BPF_CORE_READ(device, nd_net.net, net_cookie),
				   BPF_CORE_READ(device, ifindex)};
}

enum tap_binding {
	TAP_UNBOUND,
	TAP_OURS,
	TAP_REFUSED, /* It is another's, or it has a bound name and no filters yet. */
};

__noinline enum tap_binding binding_of_tap(const struct cf_tag *tag, __u64 address)
{
	const struct net_device *device = (const struct net_device *)address;
	struct cf_tap_key key = key_of_device(device);
	const struct cf_tap *tap;

	if (!tag || !device)
		return TAP_UNBOUND;
	tap = bpf_map_lookup_elem(&cf_taps, &key);
	if (tap)
		return READ_ONCE(tap->handle) == tag->handle ? TAP_OURS : TAP_REFUSED;
	key.index = 0;
	bpf_core_read_str(key.name, sizeof(key.name), &device->name);
	return bpf_map_lookup_elem(&cf_taps, &key) ? TAP_REFUSED : TAP_UNBOUND;
}

/* Returns 0, a negative errno, or NOT_BOUND. */
__noinline int judge_bound_tap(struct cf_tag *tag, __u64 address)
{
	const enum tap_binding binding = binding_of_tap(tag, address);
	const struct net_device *device = (const struct net_device *)address;

	if (!tag || binding != TAP_REFUSED)
		return binding == TAP_OURS ? 0 : NOT_BOUND;
	set_object(tag, CF_OBJECT_TAP, 0, 0, 0);
	bpf_core_read_str(tag->query.object.endpoint.address, sizeof(device->name), &device->name);
	return refuse_object(tag, CF_ISOLATION);
}

static __always_inline bool has_tap(const struct cf_tag *tag)
{
	const struct cf_account *account = account_of(tag);

	return account && READ_ONCE(account->flags) & CF_HAS_TAP;
}

/* Whether the file is attached to no device yet, and the sandbox has one to attach it to. */
static __always_inline bool may_await_tap(const struct cf_tag *tag, __u64 file)
{
	return has_tap(tag) && !device_of_tun(file);
}

static __always_inline int require_raw_tap(struct cf_tag *tag)
{
	read_fence(tag);
	set_object(tag, CF_OBJECT_TUN, 0, 0, 0);
	return require(tag, CF_NET_RAW);
}

/* TUNSETIFF has the device's name in user memory, and its own hooks are not told the device. So
 * hooks/tap_guards.h notes here which one the kernel found, and the flags that follow the name.
 */
#define NAMED_DEVICE(tag) ((tag)->ends[1].dentry)
#define NAMED_FLAGS(tag) ((tag)->ends[1].mount)

#define VHOST_NET_DEVICE CF_DEVICE(10, 238)
#define VHOST_NET_SET_BACKEND 0x4008af30

/* What a VMM needs. Other requests change the device for the host too, such as its MAC address. */
static __always_inline bool is_request_of_vmm(__u32 request)
{
	return request == TUNSETIFF || request == TUNSETOFFLOAD || request == TUNSETQUEUE ||
	       request == TUNSETVNETHDRSZ || request == TUNSETVNETLE || request == TUNSETVNETBE ||
	       request == TUNSETSNDBUF || request == TUNSETTXFILTER ||
	       request == TUNSETSTEERINGEBPF || request == SIOCGIFHWADDR ||
	       (_IOC_TYPE(request) == 'T' && _IOC_DIR(request) == _IOC_READ);
}

/* For tun or vhost-net, before the file itself is judged. Returns 0 or a negative errno. No hook
 * sees which tap vhost-net is given, so a sandbox must have some right to one.
 */
__noinline int judge_tun_request(struct cf_tag *tag, __u32 request)
{
	if (!tag)
		return -EPERM;
	if (request == VHOST_NET_SET_BACKEND)
		return has_tap(tag) ? 0 : require_raw_tap(tag);
	NAMED_DEVICE(tag) = 0;
	return is_request_of_vmm(request) || !has_tap(tag) ? 0 : require_raw_tap(tag);
}
