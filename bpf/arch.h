/* Memory ordering, registers and system call numbers, which depend on the CPU. The hooks also
 * assume that it is little-endian and has the calls open and creat.
 */
#pragma once

#include "kernel_types.h"

#ifndef __TARGET_ARCH_x86
#error "The definitions in this file hold for x86-64 only."
#endif

#include <asm/unistd_64.h>

/* BPF code is ordered as the CPU orders the instructions that it is translated to. x86 reorders
 * only a store with a later load, so acquire and release take just a compiler barrier there, as in
 * the kernel's own smp_load_acquire, and every atomic instruction is a full barrier.
 *
 * A CPU with weaker ordering needs other definitions, and has little to build them from:
 * - Clang 19 can't compile C11's atomic loads, stores or fences for BPF. The load-acquire and
 *   store-release instructions need a later Clang and Linux 6.15.
 * - An atomic that returns the old value is a full barrier on any CPU, and Linux 6.1 has those. So
 *   the hooks use __sync_* directly where they use its result.
 * - Clang 19 compiles a __sync_* whose result is unused to an atomic that orders nothing by itself.
 *   The hooks use that directly only for counters.
 */

/* These keep the compiler from splitting, repeating or dropping an access, and order nothing. */
#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))
#define WRITE_ONCE(x, value) (*(volatile typeof(x) *)&(x) = (value))

/* No later access happens before this load. It compiles to a plain load. */
#define load_acquire(x)                                                                            \
	({                                                                                         \
		const typeof(x) loaded = READ_ONCE(x);                                             \
		barrier();                                                                         \
		loaded;                                                                            \
	})

/* No earlier access happens after this store. It compiles to a plain store. The second barrier
 * stands in for `volatile`, which would cost file_permission more stack than Linux 6.1 has left.
 */
#define store_release(x, value)                                                                    \
	({                                                                                         \
		barrier();                                                                         \
		(x) = (value);                                                                     \
		barrier();                                                                         \
	})

/* Earlier loads happen before later ones. It compiles to nothing. */
#define read_barrier() barrier()

/* No access moves across these. On x86 that takes only the locked instruction itself. */
#define atomic_add_ordered(x, value) ((void)__sync_fetch_and_add(&(x), value))
#define atomic_sub_ordered(x, value) ((void)__sync_fetch_and_sub(&(x), value))
#define atomic_or_ordered(x, value) ((void)__sync_fetch_and_or(&(x), value))

/* A store that the daemon should see if a later load misses its commit. That strictly takes a full
 * barrier, which would slow every read and write. It compiles to a plain store, which leaves the
 * CPU's store buffer long before the daemon has made the system calls to look at it.
 */
#define store_before_loads(x, value) WRITE_ONCE(x, value)

struct pt_regs {
	unsigned long ax;
	unsigned long orig_ax;
	unsigned long di;
	unsigned long si;
	unsigned long dx;
} __attribute__((preserve_access_index));

#define SYSCALL_NUMBER(registers) ((registers)->orig_ax)
#define SYSCALL_RESULT(registers) ((registers)->ax)
#define SYSCALL_ARG1(registers) ((registers)->di)
#define SYSCALL_ARG2(registers) ((registers)->si)
#define SYSCALL_ARG3(registers) ((registers)->dx)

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
	return SYSCALL_RESULT(registers) == -ENOSYS;
}

/* Whether it can wait for a socket, a FIFO or a device after its hook has allowed it. */
static __always_inline bool moves_data(__u64 call)
{
	return call <= __NR_write || (call >= __NR_ioctl && call <= __NR_writev) ||
	       call == __NR_sendfile || (call >= __NR_connect && call <= __NR_recvmsg) ||
	       call == __NR_splice || call == __NR_accept4 || call == __NR_preadv ||
	       call == __NR_pwritev || call == __NR_recvmmsg || call == __NR_sendmmsg ||
	       call == __NR_preadv2 || call == __NR_pwritev2;
}

/* Whether it can give a process a new mapping, or copy its mappings to a child. */
static __always_inline bool makes_mappings(__u64 call)
{
	return call == __NR_mmap || call == __NR_mprotect || call == __NR_pkey_mprotect ||
	       call == __NR_mremap || (call >= __NR_clone && call <= __NR_vfork);
}
