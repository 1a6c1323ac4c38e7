/* The system call that a task is in, for the hooks whose arguments don't tell enough. x86-64 only.
 */
#pragma once

#include "kernel_types.h"

enum syscall_number {
	NR_READ = 0,
	NR_WRITE = 1,
	NR_OPEN = 2,
	NR_MMAP = 9,
	NR_MPROTECT = 10,
	NR_IOCTL = 16,
	NR_PREAD = 17,
	NR_WRITEV = 20,
	NR_MREMAP = 25,
	NR_SENDFILE = 40,
	NR_CONNECT = 42,
	NR_RECVMSG = 47,
	NR_CLONE = 56,
	NR_VFORK = 58,
	NR_EXECVE = 59,
	NR_TRUNCATE = 76,
	NR_CREAT = 85,
	NR_OPENAT = 257,
	NR_SPLICE = 275,
	NR_ACCEPT4 = 288,
	NR_PREADV = 295,
	NR_PWRITEV = 296,
	NR_RECVMMSG = 299,
	NR_SENDMMSG = 307,
	NR_EXECVEAT = 322,
	NR_PREADV2 = 327,
	NR_PWRITEV2 = 328,
	NR_PKEY_MPROTECT = 329,
	NR_OPENAT2 = 437,
};

static __always_inline const struct pt_regs *registers_of(struct task_struct *task)
{
	return (const struct pt_regs *)bpf_task_pt_regs(task);
}

static __always_inline const struct pt_regs *own_registers(void)
{
	return registers_of(bpf_get_current_task_btf());
}

/* Until a call returns, its result reads as this. */
static __always_inline bool is_in_call(const struct pt_regs *registers)
{
	return registers->ax == -ENOSYS;
}

/* Whether it can wait for a socket, a FIFO or a device after its hook has allowed it. */
static __always_inline bool moves_data(__u64 call)
{
	return call <= NR_WRITE || (call >= NR_IOCTL && call <= NR_WRITEV) || call == NR_SENDFILE ||
	       (call >= NR_CONNECT && call <= NR_RECVMSG) || call == NR_SPLICE ||
	       call == NR_ACCEPT4 || call == NR_PREADV || call == NR_PWRITEV ||
	       call == NR_RECVMMSG || call == NR_SENDMMSG || call == NR_PREADV2 ||
	       call == NR_PWRITEV2;
}

static __always_inline bool makes_mappings(__u64 call)
{
	return call == NR_MMAP || call == NR_MPROTECT || call == NR_PKEY_MPROTECT ||
	       call == NR_MREMAP || (call >= NR_CLONE && call <= NR_VFORK);
}
