/* Flags for an open file, in an array indexed by a hash of its address. It spares the read path a
 * hash-map look-up. Files share entries, so a hint can only rule a look-up out.
 */
#pragma once

#include "state/tables.h"

static __always_inline struct cf_file_hint *hint_for(__u64 address)
{
	return entry_at(&cf_watches, address * 0x9e3779b97f4a7c15ULL >> (64 - HINT_BITS));
}

/* False only if none of cf_open_files, cf_owners and cf_file_states has this key. */
static __always_inline bool may_have_entry(__u64 address)
{
	const struct cf_file_hint *hint = hint_for(address);

	return !hint || load_acquire(hint->listed);
}

/* Adds a key to one of those maps. `listed` rises first and falls last, so it is never too low. */
static __always_inline long insert_by_address(void *map, __u64 address, const void *value,
					      __u64 flags)
{
	struct cf_file_hint *hint = hint_for(address);
	long error;

	if (!hint)
		return -ENOENT;
	atomic_add_ordered(hint->listed, 1);
	error = bpf_map_update_elem(map, &address, value, flags);
	if (error)
		atomic_sub_ordered(hint->listed, 1);
	return error;
}

/* Removes a key, and returns the first word of its value, or 0. A delete can fail, and the address
 * will be reused, so that word is cleared first: a value that starts with 0 counts as absent.
 */
static __always_inline __u64 delete_by_address(void *map, __u64 address)
{
	struct cf_file_hint *hint = hint_for(address);
	__u64 *value =
		hint && load_acquire(hint->listed) ? bpf_map_lookup_elem(map, &address) : NULL;
	__u64 word;

	if (!hint || !value)
		return 0;
	word = __sync_lock_test_and_set(value, 0);
	if (!bpf_map_delete_elem(map, &address))
		atomic_sub_ordered(hint->listed, 1);
	return word;
}

/* For an open file that the caller holds: a number that will have changed once it is freed. */
static __always_inline __u64 file_generation(struct cf_file_hint *hint)
{
	const __u64 life = load_acquire(hint->life);

	return life & 1 ? life : __sync_fetch_and_or(&hint->life, 1) | 1;
}

static __always_inline void end_file_generation(struct cf_file_hint *hint)
{
	if (load_acquire(hint->life) & 1)
		atomic_add_ordered(hint->life, 1);
}
