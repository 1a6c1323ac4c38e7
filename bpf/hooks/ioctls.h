/* What an ioctl needs. Requests are judged by number, since their arguments could change later. */
#pragma once

#include "decide/files.h"
#include "decide/launching.h"
#include "decide/vsock.h"
#include "hooks/hook.h"

#include <asm/ioctls.h>
#include <asm/termbits.h>
#include <linux/sockios.h>

#define FIGETBSZ 0x2
#define FS_IOC_GETFLAGS 0x80086601
#define FS_IOC_SETFLAGS 0x40086602
#define FS_IOC_GETVERSION 0x80087601
#define FS_IOC_FIEMAP 0xc020660b
#define FS_IOC_FSGETXATTR 0x801c581f
#define FS_IOC_FSSETXATTR 0x401c5820
#define FICLONE 0x40049409
#define FICLONERANGE 0x4020940d
#define FIDEDUPERANGE 0xc0189436

enum ioctl_kind {
	IOCTL_FREE,
	IOCTL_READS,
	IOCTL_WRITES,
	IOCTL_FORBIDDEN,
};

/* Typing into a terminal, taking over the console, or changing its keymap or its driver. */
static __always_inline bool subverts_terminal(__u32 request, __u32 device)
{
	const bool console = CF_MAJOR(device) == 4 || CF_MAJOR(device) == 5;

	return request == TIOCSTI || request == TIOCLINUX || request == TIOCCONS ||
	       request == TIOCSETD ||
	       (console && (_IOC_TYPE(request) == 'K' || _IOC_TYPE(request) == 'V'));
}

/* File systems have requests of their own that copy, delete or swap other files, such as a btrfs
 * snapshot, so on a file only those listed here pass. Terminal requests just fail on one.
 */
static __always_inline enum ioctl_kind kind_on_file(__u32 request)
{
	if (_IOC_TYPE(request) == 'T')
		return IOCTL_FREE;
	if (request == FIGETBSZ || request == FS_IOC_GETFLAGS || request == FS_IOC_GETVERSION ||
	    request == FS_IOC_FIEMAP || request == FS_IOC_FSGETXATTR)
		return IOCTL_READS;
	if (request == FS_IOC_SETFLAGS || request == FS_IOC_FSSETXATTR || request == FICLONE ||
	    request == FICLONERANGE || request == FIDEDUPERANGE)
		return IOCTL_WRITES;
	return IOCTL_FORBIDDEN;
}

/* The first two choose who gets SIGIO. The rest load the bridge or VLAN module, for any caller. */
static __always_inline bool is_forbidden_on_socket(__u32 request)
{
	return request == FIOSETOWN || request == SIOCSPGRP || request == SIOCGIFBR ||
	       request == SIOCSIFBR || request == SIOCGIFVLAN || request == SIOCSIFVLAN ||
	       (request >= SIOCBRADDBR && request <= SIOCBRDELIF);
}

/* FIOASYNC on a terminal sends SIGIO to its foreground group, as O_ASYNC does in file_fcntl. */
static __always_inline enum ioctl_kind kind_of_ioctl(const struct file *file, __u32 request)
{
	const struct inode *inode = file->f_inode;

	if (request == FIONREAD || request == FIONBIO || request == FIOCLEX ||
	    request == FIONCLEX || request == TCGETS || request == TCGETS2 || request == TIOCGWINSZ)
		return IOCTL_FREE;
	if (S_ISSOCK(inode->i_mode))
		return is_forbidden_on_socket(request) ? IOCTL_FORBIDDEN : IOCTL_FREE;
	if (cf_is_device(inode->i_mode))
		return request == FIOASYNC || subverts_terminal(request, inode->i_rdev)
			       ? IOCTL_FORBIDDEN
			       : IOCTL_WRITES;
	return file->f_path.mnt->mnt_flags & MNT_INTERNAL ? IOCTL_FREE : kind_on_file(request);
}

static __always_inline int judge_ioctl(struct cf_tag *tag, struct file *file, __u32 request,
				       __u64 argument)
{
	const enum ioctl_kind kind = kind_of_ioctl(file, request);

	if (kind == IOCTL_FORBIDDEN ||
	    (request == FIOASYNC && signals_outside(tag, address_of(file))))
		return refuse(tag, CF_OBJECT_IOCTL, request, 0);
	if (kind == IOCTL_FREE)
		return 0;
	if (judge_vsock_request(tag, number_of(tag, file), request, argument))
		return -EPERM;
	if (is_character_device(file, CF_TUN_DEVICE) ||
	    (request == VHOST_NET_SET_BACKEND && is_character_device(file, VHOST_NET_DEVICE))) {
		const int error = judge_tun_request(tag, request);

		if (error)
			return error;
	}
	/* A file that was handed over for reading may not have its flags changed. */
	if (kind == IOCTL_WRITES && !cf_is_device(file->f_inode->i_mode) &&
	    !(file->f_mode & FMODE_WRITE)) {
		open_file_query(tag, file, ownership_of(tag, file->f_inode));
		return require_all(tag, CLASS_BIT(CF_FS_WRITE));
	}
	return judge_file(tag, file, CLASS_BIT(kind == IOCTL_READS ? CF_FS_READ : CF_FS_WRITE),
			  true);
}

static __always_inline int serve_launcher(const struct file *file, __u32 request, __u64 argument)
{
	if ((request != CF_IOCTL_HAND_OVER && request != CF_IOCTL_LAUNCH) ||
	    !S_ISSOCK(file->f_inode->i_mode))
		return 0;
	return as_verdict(-use_pass(request, argument));
}

/* A deferred task gets an answer too, since its launcher uses it to prove that the hooks run. */
DEFINE_HOOK(false, serve_launcher((struct file *)ctx[0], ctx[1], ctx[2]), file_ioctl,
	    struct file *file, unsigned int request, unsigned long argument)
{
	const bool deferred = is_deferred(tag);
	int verdict;

	if (request == CF_IOCTL_ENTER && S_ISSOCK(file->f_inode->i_mode))
		return -enter_descendant(tag, deferred ? 0 : argument);
	if (deferred)
		return 0;
	verdict = judge_ioctl(tag, file, request, argument);
	tag->used_classes = 0;
	return verdict;
}
