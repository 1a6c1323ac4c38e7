/* The broker takes a guest's CID as proof of its sandbox, so a VMM may use only its own CID.
 *
 * The ioctl that sets a CID passes it in user memory, where another thread could change it after
 * any check. So a device gets only one such ioctl, and the check that counts comes when the device
 * is started, on the CID that it really has.
 */
#pragma once

#include "report/deny.h"
#include "state/file_hints.h"

#define VHOST_VSOCK_SET_GUEST_CID 0x4008af60
#define VHOST_VSOCK_SET_RUNNING 0x4004af61

static __always_inline __u32 cid_of_device(__u64 file)
{
	const struct cf_host *host = entry_at(&cf_host, 0);
	const void *device = BPF_CORE_READ((struct file *)file, private_data);
	__u32 cid = 0;

	if (host && host->cid_offset)
		read_kernel(&cid, sizeof(cid), device + host->cid_offset);
	return cid;
}

/* Stopping is the same ioctl as starting, so it can be refused too. Closing the device stops it. */
__noinline int judge_vsock_request(struct cf_tag *tag, __u64 file, __u32 request, __u64 argument)
{
	const struct cf_sandbox *sandbox = tag ? sandbox_of(tag) : NULL;
	struct cf_file_state state = {};
	__u64 cid;

	if (request != VHOST_VSOCK_SET_GUEST_CID && request != VHOST_VSOCK_SET_RUNNING)
		return 0;
	if (!tag || !sandbox)
		return -EPERM;
	cid = cid_of_device(file);
	if (request == VHOST_VSOCK_SET_RUNNING)
		return cid && cid == READ_ONCE(sandbox->cid) ? 0
							     : refuse(tag, CF_OBJECT_CID, cid, 0);
	if (cid)
		return refuse(tag, CF_OBJECT_CID, cid, 0);
	bpf_probe_read_user(&cid, sizeof(cid), (const void *)argument);
	state.handle = tag->handle;
	if (!cid || cid != READ_ONCE(sandbox->cid) ||
	    insert_by_address(&cf_file_states, file, &state, BPF_NOEXIST))
		return refuse(tag, CF_OBJECT_CID, cid, 0);
	return 0;
}
