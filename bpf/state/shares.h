/* Limits each family's share of the tables of tasks and of owned objects. A family may add an entry
 * while it has fewer than are free, so some room is left however many families fill up. For tasks,
 * so may all the families of one user together.
 */
#pragma once

#include "state/tables.h"

/* Ptys and System V objects also come from pools of the kernel's, of a few thousand each. */
#define MOST_OBJECTS 512

static __always_inline bool is_within_share(__s64 own, __s64 all, __s64 room)
{
	return own < room - all;
}

static __always_inline struct cf_user *user_of(const struct cf_account *family)
{
	return family && family->user ? entry_at(&cf_users, family->user) : NULL;
}

static __always_inline bool may_add_task(__u32 slot)
{
	const struct cf_account *family = family_account_at(slot);
	const struct cf_host *host = entry_at(&cf_host, 0);
	const struct cf_user *user = user_of(family);

	return family && host &&
	       is_within_share(user ? user->tasks : family->family_tasks, host->tasks,
			       host->task_room);
}

static __always_inline void count_tasks(__u32 slot, int change)
{
	struct cf_account *family = family_account_at(slot);
	struct cf_host *host = entry_at(&cf_host, 0);
	struct cf_user *user = user_of(family);

	if (user)
		__sync_fetch_and_add(&user->tasks, change);
	if (family && host) {
		__sync_fetch_and_add(&family->family_tasks, change);
		__sync_fetch_and_add(&host->tasks, change);
	}
}

static __always_inline bool may_add_object(__u32 slot)
{
	const struct cf_account *family = family_account_at(slot);
	const struct cf_host *host = entry_at(&cf_host, 0);

	return family && host && family->family_objects < MOST_OBJECTS &&
	       is_within_share(family->family_objects, host->objects, host->object_room);
}

static __always_inline void count_objects(__u32 slot, int change)
{
	struct cf_account *own = entry_at(&cf_accounts, slot), *family = family_account_at(slot);
	struct cf_host *host = entry_at(&cf_host, 0);

	if (own && family && host) {
		__sync_fetch_and_add(&own->objects, change);
		__sync_fetch_and_add(&family->family_objects, change);
		__sync_fetch_and_add(&host->objects, change);
	}
}
