/* Hooks on making namespaces, and on the privileges that a task has in those. Only a sandbox with
 * CF_NESTED may make any. The seccomp filter refuses the others too, unless a policy allows the
 * calls.
 */
#pragma once

#include "hooks/hook.h"
#include "state/namespaces.h"
#include "state/privileges.h"

#include <linux/mount.h>
#include <linux/sockios.h>

#define CAP_OPT_NOAUDIT 2
#define RTM_NEWLINK 16
#define RTM_SETLINK 19
#define RTM_NEWADDR 20
#define RTNL_KIND_MASK 3
#define RTNL_KIND_GET 2

/* Every other kind of namespace takes a privilege, which a task has only in one of these. */
LSM_HOOK(userns_create)
{
	return may_make_namespaces(account_of(tag)) ? 0 : refuse(tag, CF_OBJECT_NAMESPACE, 0, 0);
}

/* Whether the mount shows nothing new, or is of a type that shows no file of the host's. An overlay
 * would open its layers with no check.
 */
static __always_inline bool is_harmless_mount(const char *type, __u64 flags)
{
	const __u64 tmpfs = 0x7366706d74, proc = 0x636f7270,
		    devpts = 0x737470766564; /* As words. */
	__u64 name = 0;

	if (flags &
	    (MS_BIND | MS_REMOUNT | MS_MOVE | MS_SHARED | MS_PRIVATE | MS_SLAVE | MS_UNBINDABLE))
		return true;
	bpf_probe_read_kernel_str(&name, sizeof(name), type);
	return name == tmpfs || name == proc || name == devpts;
}

LSM_HOOK(sb_mount, const char *source, const struct path *path, __u64 type, __u64 flags)
{
	const struct cf_account *family = nested_family_of(tag);
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();

	if (family && may_make_namespaces(account_of(tag)) &&
	    id_of_mounts(BPF_CORE_READ(task, nsproxy, mnt_ns)) != family->launch_namespace &&
	    is_harmless_mount((const char *)type, flags))
		return 0;
	return refuse(tag, CF_OBJECT_MOUNT, 0, 0);
}

/* A netlink header, and the start of an ifinfomsg or an ifaddrmsg. */
struct route_message {
	__u32 length;
	__u16 type;
	__u16 flags;
	__u32 sequence;
	__u32 port;
	__u32 family;
	__u32 device;
};

#define BARE_LINK_MESSAGE 32

/* CAP_NET_ADMIN opens much of the kernel to attack: firewalls, queues, tunnels and their modules.
 * In a network of its own, a sandbox needs it only to bring up the loopback.
 */
LSM_HOOK(netlink_send, struct sock *sk, struct sk_buff *buffer)
{
	struct route_message message = {};

	if (!nested_family_of(tag))
		return 0;
	bpf_probe_read_kernel(&message, sizeof(message), BPF_CORE_READ(buffer, data));
	/* What follows the first message is too short to be a second. */
	if (BPF_CORE_READ(buffer, len) < (__u64)message.length + 16 &&
	    ((message.type & RTNL_KIND_MASK) == RTNL_KIND_GET ||
	     (message.device == 1 &&
	      (message.type == RTM_NEWADDR ||
	       ((message.type == RTM_NEWLINK || message.type == RTM_SETLINK) &&
		message.length == BARE_LINK_MESSAGE)))))
		return 0;
	return refuse(tag, CF_OBJECT_NETWORK_SETTING, 0, 0);
}

/* A container's filter allows setns, for its runtime. A task has every privilege in a user
 * namespace that its uid owns, and could use this one to join it.
 */
static __always_inline int refuse_owners_privilege(unsigned int options)
{
	struct cf_tag *tag = current_tag();

	if (!tag || !container_number(tag) || is_deferred(tag) ||
	    own_privileges() >> CAP_SYS_ADMIN & 1)
		return 0;
	return options & CAP_OPT_NOAUDIT ? -EPERM : refuse(tag, CF_OBJECT_NAMESPACE, 0, 0);
}

/* This runs only if the task has the privilege. The hook above has judged what is sent. */
SEC("lsm/capable")
int BPF_PROG(cf_capable, const struct cred *cred, struct user_namespace *namespace, int privilege,
	     unsigned int options)
{
	struct cf_tag *tag = privilege == CAP_NET_ADMIN ? current_tag() : NULL;
	const struct pt_regs *registers = own_registers();
	__u64 call;

	if (privilege == CAP_SYS_ADMIN && address_of(cred) == (__u64)own_cred())
		return as_verdict(refuse_owners_privilege(options));
	if (!tag || !nested_family_of(tag))
		return 0;
	call = SYSCALL_NUMBER(registers);
	if (call == __NR_sendto || call == __NR_sendmsg ||
	    (call == __NR_ioctl && (__u32)SYSCALL_ARG2(registers) == SIOCSIFFLAGS))
		return 0;
	if (options & CAP_OPT_NOAUDIT)
		return -EPERM;
	return as_verdict(refuse(tag, CF_OBJECT_NETWORK_SETTING, 0, 0));
}
