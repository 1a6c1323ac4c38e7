/* Counts a denial that is the same as many before it, in place of a record. */
#pragma once

#include "path/name_hash.h"

/* Hashes the sandbox, the class and the object. For a path, walk_to_root must have run. */
__noinline __u64 hash_of_use(struct cf_tag *tag)
{
	const struct cf_config *config = entry_at(&cf_config, 0);
	const struct cf_object *object;
	struct cf_query *query;
	__u64 hash;

	if (!tag || !config)
		return 0;
	query = &tag->query;
	object = &query->object;
	hash = cf_mix(cf_mix(config->hash_seed, tag->sandbox_id),
		      (__u64)query->cls << 32 | object->kind);
	/* The fingerprint alone would repeat if a freed dentry came back under another name. */
	if (object->kind == CF_OBJECT_PATH)
		return cf_mix(cf_mix(hash, query->place.walk.fingerprint),
			      name_hash_of(query->place.start.dentry));
	if (object->kind == CF_OBJECT_ABSTRACT) {
		struct text text = {&query->rules, &query->place.hash, query->place.start.dentry,
				    .start = query->place.start.mount & NAME_MAX, .as_mac = true};

		hash_text(&text);
		return cf_mix(hash, cf_mac_value(&query->place.hash));
	}
	hash = cf_mix(cf_mix(cf_mix(hash, object->endpoint.address[0]), 0),
		      object->endpoint.address[1]);
	hash = cf_mix(hash, (__u64)object->endpoint.ipv6 << 32 | object->endpoint.port);
	return cf_mix(cf_mix(hash, (__u64)object->numbers[0] << 32 | object->numbers[1]),
		      object->numbers[2]);
}

static __always_inline __u64 hash_of_denial(struct cf_tag *tag, __u32 error)
{
	const struct cf_query *query = &tag->query;
	const struct task_struct *task = task_of_record(tag);
	const __u64 hash = cf_mix(hash_of_use(tag), BPF_CORE_READ(task, tgid));

	return cf_mix(cf_mix(cf_mix(hash, query->epoch), error == EACCES ? query->capability : 0),
		      (__u64)query->reason << 32 | error);
}

static __always_inline bool is_same_denial(__u64 word, __u64 hash)
{
	return !((word ^ hash) & ~CF_REPEAT_COUNT_MASK);
}

/* If the same denial already has CF_FOLD_AFTER records, counts it instead and returns true. */
__noinline int count_if_repeat(__u64 hash)
{
	struct cf_repeat *entry = entry_at(&cf_repeats, hash % CF_REPEAT_ENTRIES);

	for (int try = 0; entry && try < 4; try++) {
		const __u64 word = READ_ONCE(entry->word);

		if (!is_same_denial(word, hash) || (word & CF_REPEAT_COUNT_MASK) < CF_FOLD_AFTER)
			return false;
		if (__sync_val_compare_and_swap(&entry->word, word, word + 1) == word)
			return true;
	}
	return false;
}

/* Counts a denial that gets a record. Returns the record's last word: see cf_denial. */
__noinline __u64 count_recorded(__u64 hash, __u64 sandbox_id)
{
	struct cf_repeat *entry = entry_at(&cf_repeats, hash % CF_REPEAT_ENTRIES);
	__u64 word, next;

	if (!entry)
		return 0;
	word = READ_ONCE(entry->word);
	next = is_same_denial(word, hash) ? word + 1 : (hash & ~CF_REPEAT_COUNT_MASK) + 1;
	if ((word & CF_REPEAT_COUNT_MASK) >= CF_FOLD_AFTER ||
	    __sync_val_compare_and_swap(&entry->word, word, next) != word ||
	    (next & CF_REPEAT_COUNT_MASK) < CF_FOLD_AFTER)
		return 0;
	entry->reported = CF_FOLD_AFTER;
	entry->sandbox_id = sandbox_id;
	return hash % CF_REPEAT_ENTRIES + 1;
}
