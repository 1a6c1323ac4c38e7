/* Hooks on memory mappings. Making, growing or adding rights to one takes the file's class. */
#pragma once

#include "cache/recent.h"
#include "decide/mappings.h"
#include "decide/traffic.h"
#include "hooks/hook.h"

/* Only new rights are judged. */
LSM_HOOK(file_mprotect, struct vm_area_struct *area, unsigned long asked, unsigned long protection)
{
	const __u64 had = area->vm_flags;

	return judge_mapped(tag, number_of(tag, area->vm_file),
			    (protection && !(had & VM_READ) ? CLASS_BIT(CF_FS_READ) : 0) |
				    (protection & PROT_WRITE && had & VM_SHARED && !(had & VM_WRITE)
					     ? CLASS_BIT(CF_FS_WRITE)
					     : 0));
}

/* A process's mappings are in a maple tree, whose pointers encode the kind of their node. */
#define MAPLE_KIND(node) ((node) >> 3 & 15)
#define MAPLE_LEAF 1
#define MAPLE_WITH_GAPS 3
#define MAPLE_STEPS 512

struct tree_walk {
	struct cf_tag *tag;
	__u64 address;
};

/* Looks at one slot of a node. A pivot is the last address that its slot covers, and the last slot
 * in use has none.
 */
static long step_in_tree(__u32 index, struct tree_walk *walk)
{
	struct cf_query *query = &walk->tag->query;
	const __u64 node = query->cursor, slot = query->position, start = node & ~255ULL;
	const bool has_gaps = MAPLE_KIND(node) == MAPLE_WITH_GAPS;
	const __u64 pivots = bpf_core_field_offset(struct maple_range_64, pivot);
	const __u64 slots = has_gaps ? bpf_core_field_offset(struct maple_arange_64, slot)
				     : bpf_core_field_offset(struct maple_range_64, slot);
	__u64 pivot = 0, entry = 0;

	read_kernel(&pivot, sizeof(pivot), (const void *)(start + pivots + 8 * slot));
	if (pivots + 8 * slot < slots && pivot < walk->address && (pivot || !slot)) {
		query->position++;
		return 0;
	}
	read_kernel(&entry, sizeof(entry), (const void *)(start + slots + 8 * slot));
	query->cursor = entry;
	query->position = 0;
	return MAPLE_KIND(node) == MAPLE_LEAF || !entry ? 1 : 0;
}

/* mremap reaches no other hook, and this one is not given the mapping. The caller holds the lock on
 * its mappings, so no helper can look it up, but the tree can't change while we walk it.
 */
LSM_HOOK(mmap_addr)
{
	const struct pt_regs *registers = own_registers();
	struct tree_walk walk = {tag, SYSCALL_ARG1(registers)};
	const struct cf_account *family = family_account_at(tag->slot);
	const struct vm_area_struct *area;
	__u64 end;

	if (SYSCALL_NUMBER(registers) != __NR_mremap)
		return 0;
	tag->query.cursor = (__u64)BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), mm,
						 mm_mt.ma_root);
	tag->query.position = 0;
	bpf_loop(MAPLE_STEPS, step_in_tree, &walk, 0);
	area = (const struct vm_area_struct *)tag->query.cursor;
	end = BPF_CORE_READ(area, vm_end);
	/* Since 6.17 one call can move several mappings, and so hide one from the daemon's search.
	 */
	if (BPF_CORE_READ(area, vm_start) > walk.address || end <= walk.address ||
	    (SYSCALL_ARG3(registers) == SYSCALL_ARG2(registers) &&
	     SYSCALL_ARG2(registers) > end - walk.address))
		return family && !(family->flags & CF_HAD_MAPPING) &&
				       SYSCALL_ARG3(registers) == SYSCALL_ARG2(registers)
			       ? 0
			       : -EFAULT;
	return judge_mapped(
		tag, (__u64)BPF_CORE_READ(area, vm_file),
		(SYSCALL_ARG3(registers) > SYSCALL_ARG2(registers) ? CLASS_BIT(CF_FS_READ) : 0) |
			(writes_file(BPF_CORE_READ(area, vm_flags)) ? CLASS_BIT(CF_FS_WRITE) : 0));
}

/* A shared mapping of a file that is open for writing can be made writable later. A packet socket
 * can be read through a mapped ring.
 */
LSM_HOOK(mmap_file, struct file *file, unsigned long asked, unsigned long protection,
	 unsigned long flags)
{
	const struct socket *sock;
	__u32 classes = CLASS_BIT(CF_FS_READ);

	/* Newer verifiers demand the direct test, and older ones delete it. */
	if (!address_of(file) || !file || is_in_exec())
		return 0;
	sock = bpf_sock_from_file(file);
	if (sock)
		return judge_traffic(tag, sock, false);
	if (flags & MAP_SHARED && file->f_mode & FMODE_WRITE) {
		classes |= CLASS_BIT(CF_FS_WRITE);
		if (!note_mapping(tag, file)) {
			open_file_query(tag, file, UNOWNED);
			return refuse_place(tag, CF_FS_WRITE, CF_LIMIT);
		}
	}
	return cache_lookup_file(tag, file, classes) ? 0 : judge_file(tag, file, classes, false);
}
