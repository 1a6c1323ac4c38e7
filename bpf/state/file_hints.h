/* A word or two about the object at a kernel address, for less than a look-up in a hash map.
 * Objects share these slots, so one can only say that there is nothing more to find out.
 */
#pragma once

#include "state/tables.h"

static __always_inline struct cf_watch *watch_on(__u64 address)
{
	return entry_at(&cf_watches, address * 0x9e3779b97f4a7c15ULL >> (64 - WATCH_BITS));
}

/* False only if none of cf_open_files, cf_owners and cf_file_states has this key. */
static __always_inline bool may_be_listed(__u64 address)
{
	const struct cf_watch *watch = watch_on(address);

	return !watch || READ_ONCE(watch->listed);
}

/* The count rises first and falls last, so it is never too low. */
static __always_inline long add_listing(void *map, __u64 address, const void *value, __u64 flags)
{
	struct cf_watch *watch = watch_on(address);
	long error;

	if (!watch)
		return -ENOENT;
	__sync_fetch_and_add(&watch->listed, 1);
	error = bpf_map_update_elem(map, &address, value, flags);
	if (error)
		__sync_fetch_and_sub(&watch->listed, 1);
	return error;
}

/* Returns the first word of its value, or 0. A delete can fail, and the address will be another
 * object's, so that word is cleared first: an entry that starts with 0 means nothing.
 */
static __always_inline __u64 drop_listing(void *map, __u64 address)
{
	struct cf_watch *watch = watch_on(address);
	__u64 *value =
		watch && READ_ONCE(watch->listed) ? bpf_map_lookup_elem(map, &address) : NULL;
	__u64 word;

	if (!watch || !value)
		return 0;
	word = __sync_lock_test_and_set(value, 0);
	if (!bpf_map_delete_elem(map, &address))
		__sync_fetch_and_sub(&watch->listed, 1);
	return word;
}

/* For an open file that the caller holds. The slot keeps this value at most until that is freed. */
static __always_inline __u64 watch_life(struct cf_watch *watch)
{
	const __u64 life = READ_ONCE(watch->life);

	return life & 1 ? life : __sync_fetch_and_or(&watch->life, 1) | 1;
}

static __always_inline void end_life(struct cf_watch *watch)
{
	if (READ_ONCE(watch->life) & 1)
		__sync_fetch_and_add(&watch->life, 1);
}
