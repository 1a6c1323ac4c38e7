/* Setting a watch takes fs:read. decide/inotify.h judges the reading of its events. */
#pragma once

#include "decide/inotify.h"
#include "hooks/hook.h"

LSM_HOOK(path_notify, const struct path *path)
{
	struct cf_account *account = account_of(tag);
	int error;

	flag_family(tag, CF_HAD_WATCH);
	open_query(tag);
	set_path(tag, step_at(path->mnt, address_of(path->dentry)),
		 ownership_of(tag, path->dentry->d_inode));
	tag->query.capability_slot = 0;
	error = require_path(tag, CF_FS_READ);
	if (!error && account && verdict_expiry(tag) != CF_NEVER)
		__sync_fetch_and_add(&account->brief_watches, 1);
	return error;
}
