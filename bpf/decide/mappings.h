/* Judges a file that is known only through a mapping of it. */
#pragma once

#include "decide/files.h"

/* Marks, in cf_file_states, a mapped file in /dev/shm that the sandbox did not create. Later checks
 * have only the file's address, with which they can't look up its owner.
 */
#define NOT_OWN_MEMORY CF_NEVER

/* Notes a shared mapping that could be written. Returns false if the table is full. */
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
	use_outer_mount(tag);
	if (locate_path(tag) && !is_in_shm(&tag->query.place))
		return true;
	state.handle = NOT_OWN_MEMORY;
	insert_by_address(&cf_file_states, address, &state, BPF_NOEXIST);
	known = bpf_map_lookup_elem(&cf_file_states, &address);
	if (known)
		known->handle = NOT_OWN_MEMORY;
	return known;
}

/* Sets the query's path to a mapped file's, and returns false if that needs no capability.
 * overlayfs maps the real file, which is judged under the path that the task opened.
 */
__noinline int set_path_to_mapped(struct cf_tag *tag, __u64 address)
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
	set_path(tag,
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
	return set_path_to_mapped(tag, file) ? require_all(tag, classes) : 0;
}

static __always_inline bool writes_file(__u64 flags)
{
	return (flags & (VM_SHARED | VM_WRITE)) == (VM_SHARED | VM_WRITE);
}
