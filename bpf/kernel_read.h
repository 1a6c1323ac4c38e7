/* Reads kernel memory at an address that the verifier knows nothing about. A fault gives zero.
 *
 * Since 6.2 that can be one instruction, and not a call of a helper. The programs are built both
 * ways, since the verifier takes long to remove the way that is not taken.
 */
#pragma once

#include "kernel_types.h"

#if CF_DIRECT_READS

extern void *bpf_rdonly_cast(const void *address, __u32 type) __ksym;

static __always_inline void read_kernel(void *to, const __u32 size, const void *from)
{
	const void *number;
	__u64 word;

	if (size != 1 && size != 2 && size != 4 && size != 8) {
		bpf_probe_read_kernel(to, size, from);
		return;
	}
	/* Any type would do that starts with an integer of 64 bits. */
	number = bpf_rdonly_cast(from, bpf_core_type_id_kernel(struct timespec64));
	word = size == 8   ? *(const volatile __u64 *)number
	       : size == 4 ? *(const volatile __u32 *)number
	       : size == 2 ? *(const volatile __u16 *)number
			   : *(const volatile __u8 *)number;
	__builtin_memcpy(to, &word, size);
}

/* BPF_CORE_READ is built on this macro. */
#undef bpf_core_read
#define bpf_core_read(to, size, from)                                                              \
	read_kernel(to, size, (const void *)__builtin_preserve_access_index(from))

#else
#define read_kernel bpf_probe_read_kernel
#endif

/* Turns a kernel pointer into a plain number, which is all that a non-static function can take.
 *
 * Use it also to test a hook's argument for NULL. Since 6.5 the verifier assumes that arguments,
 * and some of their fields, are never NULL, and silently deletes a direct test.
 */
static __always_inline __u64 address_of(const void *pointer)
{
	__u64 number = 0;

	bpf_probe_read_kernel(&number, sizeof(number), &pointer);
	return number;
}
