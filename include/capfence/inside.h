/* A tagged task can't call bpf(), so it makes requests of the hooks by an ioctl on any socket. */
#pragma once

/* With an argument of 0 it only asks whether the caller is tagged. Otherwise it moves the caller
 * into the descendant sandbox that has this handle.
 */
#define CF_IOCTL_ENTER 0x0000cfe1

/* A hook can only refuse a call, so success is an errno that no socket gives: EISNAM. */
#define CF_IOCTL_DONE 120
