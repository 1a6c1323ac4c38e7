/* From facts about an access to a reason and an errno. The hooks gather the facts from the kernel,
 * and the daemon from its graph, for `capfence check`, `why` and the broker. Both then call these
 * functions, so they can differ only in the facts.
 */
#pragma once

#include <capfence/maps.h>
#include <capfence/special.h>
#include <linux/errno.h>

/* Of the capability that covers the object. */
struct cf_capability_facts {
	bool revoked;
	bool expired;
	bool lease_lapsed; /* It came from another host, and this one is out of touch. */
};

CF_INLINE enum cf_reason cf_capability_reason(struct cf_capability_facts facts)
{
	if (facts.revoked)
		return CF_REVOKED;
	if (facts.expired)
		return CF_EXPIRED;
	return facts.lease_lapsed ? CF_LEASE_LAPSED : CF_ALLOWED;
}

/* Of the sandbox and its epoch, for one class and object. */
struct cf_policy_facts {
	bool suspended;
	bool stale_epoch;
	bool out_of_policy;
	bool prerequisite_missing;
};

CF_INLINE enum cf_reason cf_policy_reason(struct cf_policy_facts facts)
{
	if (facts.suspended)
		return CF_SUSPENDED;
	if (facts.stale_epoch)
		return CF_STALE_EPOCH;
	if (facts.out_of_policy)
		return CF_OUT_OF_POLICY;
	return facts.prerequisite_missing ? CF_PREREQUISITE_MISSING : CF_ALLOWED;
}

struct cf_access_facts {
	enum cf_reason capability; /* The highest among those that cover it, or CF_NO_CAPABILITY. */
	enum cf_reason policy;
	bool by_name;  /* The file's treatment is CF_BY_NAME. */
	bool learning; /* The sandbox is. */
	bool excepted; /* An exception of one of its live capabilities covers the object. */
};

/* Learning never stands in for a secret, or for a rule that limits what is done with one. */
CF_INLINE bool cf_can_be_waived(enum cf_class cls)
{
	return cls != CF_SECRET_USE && cls != CF_NET_HTTP;
}

/* A learning sandbox needs no capability, except for what must be granted by name and what its own
 * exceptions hide. Its epoch must still allow the access.
 */
CF_INLINE bool cf_is_waived(struct cf_access_facts facts)
{
	return facts.capability == CF_NO_CAPABILITY && facts.learning && !facts.by_name &&
	       !facts.excepted;
}

CF_INLINE enum cf_reason cf_access_reason(struct cf_access_facts facts)
{
	if (facts.capability == CF_ALLOWED)
		return facts.policy;
	if (cf_is_waived(facts) && facts.policy == CF_ALLOWED)
		return CF_ALLOWED;
	return facts.capability == CF_NO_CAPABILITY && facts.by_name ? CF_ISOLATION
								     : facts.capability;
}

/* EACCES if the sandbox holds a capability that is no longer good, and otherwise EPERM. */
CF_INLINE __u32 cf_errno_for(enum cf_reason reason)
{
	return reason > CF_NO_CAPABILITY && reason < CF_ALLOWED ? EACCES : EPERM;
}

/* What decides access to a file. */
enum cf_treatment {
	CF_BY_PATH,
	CF_BY_NAME, /* Only a capability whose scope is this very file counts. */
	CF_FREE,
	CF_FORBIDDEN,
	CF_AS_PROC, /* Ask cf_treat_proc. */
	CF_AS_PTY,  /* Ask cf_treat_pty. */
};

struct cf_file_facts {
	__u32 magic; /* Of its file system. */
	__u32 mode;
	__u32 device;
	bool writing;
	bool changes_entry;    /* The access is to its directory entry or inode, not to its data. */
	bool internal;	       /* It is on a mount inside the kernel, as a pipe is. */
	bool others_memory;    /* Another sandbox created it in /dev/shm. */
	bool foreign_terminal; /* It is a terminal that no running launch has brought. */
};

CF_INLINE enum cf_treatment cf_treat_file(struct cf_file_facts file)
{
	if (cf_is_closed(file.magic) || (file.writing && cf_holds_settings(file.magic)))
		return CF_FORBIDDEN;
	if (file.internal)
		return CF_FREE;
	if (file.magic == PROC_SUPER_MAGIC)
		return CF_AS_PROC;
	if (!cf_is_device(file.mode))
		return file.others_memory ? CF_BY_NAME : CF_BY_PATH;
	if (file.magic == DEVPTS_SUPER_MAGIC && file.device != CF_PTMX_DEVICE)
		return CF_AS_PTY;
	if (file.changes_entry || (file.foreign_terminal && file.device == CF_TTY_DEVICE))
		return CF_FORBIDDEN;
	return S_ISCHR(file.mode) && cf_is_harmless_device(file.device) ? CF_BY_PATH : CF_BY_NAME;
}

enum cf_proc_entry {
	CF_PROC_ROOT,
	CF_PROC_HOST,	     /* Outside every task's folder. */
	CF_PROC_TASK,	     /* A task's folder, or a file there that concerns only the task. */
	CF_PROC_TASK_SHARED, /* Its autogroup or what is beneath its net, which others share. */
};

struct cf_proc_facts {
	enum cf_proc_entry entry;
	bool writing;
	bool task_outside; /* It is not an enforced task of the sandbox or of a descendant. */
	bool task_paused;
};

CF_INLINE enum cf_treatment cf_treat_proc(struct cf_proc_facts proc)
{
	if (proc.writing && (proc.entry != CF_PROC_TASK || proc.task_paused))
		return CF_FORBIDDEN;
	if (proc.entry == CF_PROC_HOST)
		return CF_BY_PATH;
	return proc.entry != CF_PROC_ROOT && proc.task_outside ? CF_FORBIDDEN : CF_FREE;
}

/* A pty is `owned` if the sandbox or a descendant opened its master, or if that has closed. */
CF_INLINE enum cf_treatment cf_treat_pty(struct cf_file_facts file, bool owned, bool controlling)
{
	if (owned)
		return CF_FREE;
	if (file.changes_entry)
		return CF_FORBIDDEN;
	return controlling && !file.foreign_terminal ? CF_FREE : CF_BY_NAME;
}

CF_INLINE bool cf_is_unspecified(const struct cf_endpoint *endpoint)
{
	return !(endpoint->address[0] | endpoint->address[1]);
}

/* These need no capability in a sandbox's own private network. */
CF_INLINE bool cf_is_local(const struct cf_endpoint *endpoint)
{
	return cf_is_unspecified(endpoint) ||
	       (endpoint->ipv6 ? !endpoint->address[0] && endpoint->address[1] == 1
			       : endpoint->address[0] >> 56 == 127);
}

#define CF_IPV4_LOOPBACK 0x7f000001ULL

/* The ports that the kernel chooses from in a new network namespace. In its family's private
 * network, a child sandbox may serve TCP on these.
 */
#define CF_FIRST_RANDOM_PORT 32768
#define CF_LAST_RANDOM_PORT 60999

CF_INLINE bool cf_is_random_port(const struct cf_endpoint *endpoint)
{
	return cf_is_local(endpoint) &&
	       (!endpoint->port ||
		(endpoint->port >= CF_FIRST_RANDOM_PORT && endpoint->port <= CF_LAST_RANDOM_PORT));
}

/* A TCP connection to the proxy needs no capability either: the broker judges each request. */
CF_INLINE bool cf_is_proxy(const struct cf_endpoint *peer, __u64 proxy_port)
{
	return peer->port && peer->port == proxy_port && !peer->ipv6 &&
	       peer->address[0] == CF_IPV4_LOOPBACK << 32;
}

/* A rate limit's state is one boot time, `due`, which each event moves later. This returns how long
 * the next event must wait, or 0.
 */
CF_INLINE __u64 cf_rate_wait(struct cf_rate rate, __u64 due, __u64 now)
{
	return due > now + rate.burst ? due - now - rate.burst : 0;
}

/* Hooks and the daemon may race here. That can let a few more events pass, and no fewer. */
CF_INLINE void cf_rate_charge(__u64 *due, __u64 cost, __u64 now)
{
	if (*(volatile __u64 *)due < now)
		*(volatile __u64 *)due = now + cost;
	else
		__sync_fetch_and_add(due, cost);
}

/* Returns whether one event may happen now, and counts it if so. */
CF_INLINE bool cf_rate_admit(struct cf_rate rate, __u64 *due, __u64 now)
{
	if (cf_rate_wait(rate, *(volatile __u64 *)due, now))
		return false;
	cf_rate_charge(due, rate.interval, now);
	return true;
}

CF_INLINE struct cf_rate cf_family_rate(struct cf_rate rate)
{
	rate.interval /= CF_FAMILY_SHARE;
	return rate;
}

/* Look-ups and connections that go to the broker, given the rate of those to agent.sock. */
CF_INLINE struct cf_rate cf_broker_rate(struct cf_rate rate)
{
	rate.interval /= 10;
	rate.burst /= 5;
	return rate;
}

/* A second limit on records, over hours, keeps a flood from rotating the log's history away. */
CF_INLINE struct cf_rate cf_history_rate(struct cf_rate rate)
{
	rate.interval *= 500;
	rate.burst *= 2000;
	return rate;
}
