/* The open files that a task was last allowed to use. */
#pragma once

#include "cache/validity.h"
#include "state/file_hints.h"

static __always_inline bool recall_open_file(const struct cf_memory *memory, __u64 file, __u64 life,
					     __u32 classes)
{
	for (int i = 0; i < REMEMBERED_FILES; i++) {
		const struct cf_known_file *known = &memory->files[i];

		if (known->file == file && known->life == life && !(classes & ~known->classes))
			return true;
	}
	return false;
}

static __always_inline void remember_open_file(struct cf_memory *memory, __u64 file, __u32 classes)
{
	struct cf_watch *watch = watch_on(file);

	if (watch)
		memory->files[memory->next_file++ % REMEMBERED_FILES] =
			(struct cf_known_file){file, watch_life(watch), classes};
}

static __always_inline bool is_remembered(struct cf_tag *tag, const struct file *file,
					  __u32 classes)
{
	const __u64 address = number_of(tag, file);
	const struct cf_watch *watch = watch_on(address);

	return watch && recall_open_file(&tag->memory, address, READ_ONCE(watch->life), classes) &&
	       paths_hold(tag);
}
