/* What no capability can grant. */
#pragma once

#include "handover.h"
#include "verdict.h"

#define SECCOMP_RET_ERRNO 0x00050000U

static __always_inline struct cf_inode_id identify(const struct inode *inode)
{
	return (struct cf_inode_id){BPF_CORE_READ(inode, i_ino), BPF_CORE_READ(inode, i_sb, s_dev),
				    BPF_CORE_READ(inode, i_generation)};
}

static __always_inline bool is_inode(const struct inode *inode, const struct cf_inode_id *wanted)
{
	const struct cf_inode_id id = identify(inode);

	return id.number == wanted->number && id.device == wanted->device &&
	       id.generation == wanted->generation;
}

/* Tells the daemon how the hooks will know one of its files. Returns 0 or an errno. */
SEC("syscall")
int cf_identify(struct cf_identify *request)
{
	struct file *file = file_at(request->fd);

	if (!file)
		return EBADF;
	request->inode = identify(BPF_CORE_READ(file, f_inode));
	return 0;
}

/* True of the listener, and of each socket accepted from it, which shares its path. */
static __always_inline bool is_admin_socket(const struct sock *sk)
{
	const struct inode *inode = BPF_CORE_READ((struct unix_sock *)sk, path.dentry, d_inode);
	const struct cf_config *config = entry_at(&cf_config, 0);

	return inode && config && is_inode(inode, &config->admin_socket);
}

/* A connection to the daemon is of no use to a sandbox, even one that it was handed. */
static __always_inline int judge_unix_traffic(struct cf_tag *tag, const struct sock *sk)
{
	const struct sock *peer = BPF_CORE_READ((struct unix_sock *)sk, peer);

	return peer && is_admin_socket(peer) ? refuse(tag, CF_OBJECT_ADMIN_SOCKET, 0, 0) : 0;
}

GUARD(unix_stream_connect, struct sock *client, struct sock *listener)
{
	return is_admin_socket(listener) ? refuse(tag, CF_OBJECT_ADMIN_SOCKET, 0, 0) : 0;
}

GUARD(bpf)
{
	return refuse(tag, CF_OBJECT_BPF, 0, 0);
}

/* Records the filter's refusals. ENOSYS is left out: it only tells a program to fall back. */
SEC("fentry/audit_seccomp")
int BPF_PROG(cf_filter_refusal, unsigned long number, long signal, int action)
{
	struct cf_tag *tag = current_tag();
	const struct pt_regs *registers;

	if (!tag || action != SECCOMP_RET_ERRNO)
		return 0;
	registers = (const struct pt_regs *)bpf_task_pt_regs(bpf_get_current_task_btf());
	if (registers->ax != -EPERM)
		return 0;
	open_query(tag);
	set_object(tag, CF_OBJECT_SYSCALL, number, 0, 0);
	tag->query.cls = CF_CLASSES;
	tag->query.reason = CF_SYSCALL_NOT_ALLOWED;
	write_record(tag, EPERM);
	return 0;
}
