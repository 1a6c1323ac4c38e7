/* A launcher needs no privilege, and a tagged task can't call bpf(). So both make their requests of
 * the hooks by an ioctl on any socket.
 */
#pragma once

#include <linux/types.h>

/* With an argument of 0 it only asks whether the caller is tagged. Otherwise it moves the caller
 * into the descendant sandbox that has this handle.
 */
#define CF_IOCTL_ENTER 0x0000cfe1

/* For an untagged task that the daemon has given a pass. The first hands a descriptor over to the
 * pass's sandbox. The second tags the caller, and its descriptor is the program that a jailer
 * awaits. A pass that no hooks know gets the socket's own ENOTTY, except that pass 0 gets ESTALE.
 */
#define CF_IOCTL_HAND_OVER 0x0000cfe2
#define CF_IOCTL_LAUNCH 0x0000cfe3

/* Their argument holds the pass and the descriptor, since a hook can't always read user memory. */
#define CF_PASS_BITS 32

static inline __u64 cf_pass_argument(__u32 pass, __u32 fd)
{
	return (__u64)fd << CF_PASS_BITS | pass;
}

/* A hook can only refuse a call, so success is an errno that no socket gives: EISNAM. */
#define CF_IOCTL_DONE 120
