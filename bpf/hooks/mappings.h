/* A mapping can't be grown, or given more rights, without the class. */
#pragma once

#include "arch.h"
#include "decide/files.h"

/* In cf_file_states. Where there is only the address of a file, its owner can't be looked up. */
#define NOT_OWN_MEMORY CF_NEVER

/* For a shared mapping that could be written. Returns false if there is no room to note it. */
static __always_inline bool note_mapping(struct cf_tag *tag, const struct file *file)
{
	struct cf_file_state state = {};
	const __u64 address = number_of(tag, file);
	struct cf_file_state *known;

	if (file->f_path.mnt->mnt_flags & MNT_INTERNAL)
		return true;
	flag_family(tag, CF_HAD_MAPPING);
	if (file->f_inode->i_sb->s_magic != TMPFS_MAGIC || ownership_of(tag, file->f_inode) == OURS)
		return true;
	open_file_query(tag, file, UNOWNED);
	if (locate_path(tag) && !is_in_shm(&tag->query.place))
		return true;
	state.handle = NOT_OWN_MEMORY;
	add_listing(&cf_file_states, address, &state, BPF_NOEXIST);
	known = bpf_map_lookup_elem(&cf_file_states, &address);
	if (known)
		known->handle = NOT_OWN_MEMORY;
	return known;
}

static __always_inline int refuse_mapping(struct cf_tag *tag, const struct file *file)
{
	open_file_query(tag, file, UNOWNED);
	return refuse_place(tag, CF_FS_WRITE, CF_LIMIT);
}

/* Points an open query at a mapped file, unless that needs no capability. An overlay maps the real
 * file, which is judged under the path that the task opened.
 */
__noinline int aim_at_mapped(struct cf_tag *tag, __u64 address)
{
	const struct cf_file_state *state = bpf_map_lookup_elem(&cf_file_states, &address);
	const struct file *file = (const struct file *)address;
	const struct path *path = __builtin_preserve_access_index(&file->f_path);

	if (!tag || !file || is_exempt_at(tag, address))
		return false;
	if (bpf_core_field_exists(((struct backing_file *)0)->user_path) &&
	    BPF_CORE_READ(file, f_mode) & FMODE_BACKING_EITHER &&
	    is_internal(CONTAINER_OF(BPF_CORE_READ(path, mnt), struct mount, mnt)) &&
	    !(BPF_CORE_READ(path, mnt, mnt_flags) & MNT_INTERNAL))
		path = __builtin_preserve_access_index(
			&CONTAINER_OF(file, struct backing_file, file)->user_path);
	aim_at(tag,
	       (struct cf_step){(__u64)CONTAINER_OF(BPF_CORE_READ(path, mnt), struct mount, mnt),
				(__u64)BPF_CORE_READ(path, dentry)},
	       state && state->handle == NOT_OWN_MEMORY ? UNOWNED : OURS);
	return true;
}

static __always_inline int judge_mapped(struct cf_tag *tag, __u64 file, __u32 classes)
{
	if (!file || !classes)
		return 0;
	open_query(tag);
	return aim_at_mapped(tag, file) ? require_all(tag, classes) : 0;
}

static __always_inline bool writes_file(__u64 flags)
{
	return (flags & (VM_SHARED | VM_WRITE)) == (VM_SHARED | VM_WRITE);
}

/* Only new rights are judged. */
GUARD(file_mprotect, struct vm_area_struct *area, unsigned long asked, unsigned long protection)
{
	const __u64 had = area->vm_flags;

	return judge_mapped(tag, number_of(tag, area->vm_file),
			    (protection && !(had & VM_READ) ? WANT(CF_FS_READ) : 0) |
				    (protection & PROT_WRITE && had & VM_SHARED && !(had & VM_WRITE)
					     ? WANT(CF_FS_WRITE)
					     : 0));
}

/* A process's mappings are in a maple tree, whose pointers have the kind of their node in them. */
#define MAPLE_KIND(node) ((node) >> 3 & 15)
#define MAPLE_LEAF 1
#define MAPLE_WITH_GAPS 3
#define MAPLE_STEPS 512

struct tree_walk {
	struct cf_tag *tag;
	__u64 address;
};

/* One slot at a time. A pivot is the last address of its slot, and the last slot in use has none.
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

	peek(&pivot, sizeof(pivot), (const void *)(start + pivots + 8 * slot));
	if (pivots + 8 * slot < slots && pivot < walk->address && (pivot || !slot)) {
		query->position++;
		return 0;
	}
	peek(&entry, sizeof(entry), (const void *)(start + slots + 8 * slot));
	query->cursor = entry;
	query->position = 0;
	return MAPLE_KIND(node) == MAPLE_LEAF || !entry ? 1 : 0;
}

/* mremap passes no other hook, and this one is not told of the mapping. The caller holds the lock
 * on its mappings, so no helper would look it up, and the tree holds still.
 */
GUARD(mmap_addr)
{
	const struct pt_regs *registers = own_registers();
	struct tree_walk walk = {tag, registers->di};
	const struct cf_account *family = family_account_at(tag->slot);
	const struct vm_area_struct *area;
	__u64 end;

	if (registers->orig_ax != NR_MREMAP)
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
	    (registers->dx == registers->si && registers->si > end - walk.address))
		return family && !(family->flags & CF_HAD_MAPPING) && registers->dx == registers->si
			       ? 0
			       : -EFAULT;
	return judge_mapped(
		tag, (__u64)BPF_CORE_READ(area, vm_file),
		(registers->dx > registers->si ? WANT(CF_FS_READ) : 0) |
			(writes_file(BPF_CORE_READ(area, vm_flags)) ? WANT(CF_FS_WRITE) : 0));
}
