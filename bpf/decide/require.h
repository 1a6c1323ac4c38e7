/* Turns a decision into an errno and a record. The errno never depends on the record. */
#pragma once

#include "cache/validity.h"
#include "decide/free_endpoints.h"
#include "report/learning.h"

static __always_inline void count_loss(struct cf_sandbox *sandbox)
{
	struct cf_config *config = entry_at(&cf_config, 0);

	__sync_fetch_and_add(&sandbox->lost, 1);
	if (config)
		__sync_fetch_and_add(&config->lost, 1);
}

/* It is not pinned, so an earlier daemon's hooks can't answer the start-up probe for these. The
 * kernel runs the program that was attached last first.
 */
__u64 probe_denials;

/* Every denial is counted, and then either recorded or counted as lost. */
static __always_inline int deny_and(struct cf_tag *tag, __u32 error,
				    int (*record)(struct cf_tag *, __u32))
{
	struct cf_sandbox *sandbox = sandbox_of(tag);

	if (sandbox)
		__sync_fetch_and_add(&sandbox->denied, 1);
	if (tag->slot == CF_PROBE_SLOT)
		probe_denials++;
	else if (!record(tag, error) && sandbox)
		count_loss(sandbox);
	return -error;
}

__noinline int deny(struct cf_tag *tag, __u32 error)
{
	return tag ? deny_and(tag, error, write_record) : -EPERM;
}

static __always_inline __u32 errno_for(enum cf_reason reason)
{
	return reason > CF_NO_CAPABILITY && reason < CF_ALLOWED ? EACCES : EPERM;
}

/* For a path or an abstract name, and the reason that the query holds. */
__noinline int deny_place(struct cf_tag *tag)
{
	return tag ? deny_and(tag, errno_for(tag->query.reason), write_record_with_text) : -EPERM;
}

/* A call that can block leaves in the tag what it was allowed on, so that the daemon can interrupt
 * it if that is taken away. Its hook starts with begin_use, and ends with one of the other two.
 */
static __always_inline void begin_use(struct cf_tag *tag)
{
	*(volatile __u64 *)&tag->used_classes = UNDECIDED;
	tag->used_file = 0;
}

static __always_inline void note_question(struct cf_tag *tag, enum cf_class cls)
{
	tag->used_classes = (tag->used_classes & UNDECIDED) | WANT(cls);
}

static __always_inline int end_use(struct cf_tag *tag, int verdict)
{
	barrier();
	tag->used_classes = verdict ? 0 : tag->used_classes & ~UNDECIDED;
	return verdict;
}

static __always_inline int end_file_use(struct cf_tag *tag, const struct file *file, __u32 classes,
					int verdict)
{
	*(const void *volatile *)&tag->used_file = file;
	*(volatile __u64 *)&tag->used_classes = classes;
	return verdict;
}

/* For any object but a place. */
__noinline int require(struct cf_tag *tag, enum cf_class cls)
{
	bool is_endpoint;

	if (!tag)
		return -EPERM;
	is_endpoint = tag->query.object.kind == CF_OBJECT_ENDPOINT;
	note_question(tag, cls);
	if (is_endpoint && (recall_endpoint(tag, cls) || is_own_loopback(tag)))
		return 0;
	set_subject(tag, tag->handle);
	if (decide(tag, cls) != CF_ALLOWED)
		return deny(tag, errno_for(tag->query.reason));
	if (is_endpoint)
		remember_endpoint(tag);
	return tag->query.waived ? observe(tag) : 0;
}

static __always_inline void set_object(struct cf_tag *tag, enum cf_object_kind kind, __u32 first,
				       __u32 second, __u32 third)
{
	/* A class with no scope is stored as a rule for [::]/0, which this endpoint matches. */
	tag->query.object = (struct cf_object){kind, {first, second, third}, {.ipv6 = true}};
	tag->query.demands = (struct cf_demands){};
}

/* Refuses the query's object, whatever the sandbox holds. */
static __always_inline int refuse_with(struct cf_tag *tag, enum cf_reason reason, __u32 error)
{
	open_query(tag);
	tag->query.cls = CF_NO_CLASS;
	tag->query.reason = reason;
	return deny(tag, error);
}

static __always_inline int refuse(struct cf_tag *tag, enum cf_object_kind kind, __u32 first,
				  __u32 second)
{
	set_object(tag, kind, first, second, 0);
	return refuse_with(tag, CF_ISOLATION, EPERM);
}

/* Since 6.11 the verifier must see that a hook returns 0 or an errno.
 *
 * No hook needs to pass on an earlier program's denial: the trampoline stops at the first.
 */
static __always_inline int as_verdict(int result)
{
	long wide = result;

	barrier_var(wide);
	if (wide < -4095)
		return -EPERM;
	barrier_var(wide);
	return wide > 0 ? -EPERM : wide;
}

/* A jailer that never executes its program must not leave what it runs unenforced for good. */
__noinline int has_overslept(const struct cf_tag *tag)
{
	const struct cf_account *account = tag ? account_of(tag) : NULL;
	const __u64 wake_by = account ? READ_ONCE(account->wake_by) : 0;

	return wake_by && has_passed(wake_by);
}

static __always_inline bool is_dormant(struct cf_tag *tag)
{
	if (tag->dormancy != CF_DORMANT)
		return false;
	if (!has_overslept(tag))
		return true;
	tag->dormancy = CF_AWAKE;
	return false;
}

/* Defines an LSM program whose body runs only for tagged tasks, and gets their `tag`. */
#define GUARD(hook, args...) DEFINE_GUARD(is_dormant(tag), 0, hook, ##args)
#define GUARD_UNLESS(excused, hook, args...) DEFINE_GUARD(excused, 0, hook, ##args)
/* With a verdict for the tasks that are not enforced. */
#define GUARD_ELSE(otherwise, hook, args...) DEFINE_GUARD(is_dormant(tag), otherwise, hook, ##args)
/* For a call that can block on a socket. */
#define GUARD_USE(hook, args...)                                                                   \
	static __always_inline int use_##hook(struct cf_tag *tag, ##args);                         \
	DEFINE_HOOK(hook, is_dormant(tag), 0,                                                      \
		    (begin_use(tag), end_use(tag, use_##hook(tag HOOK_ARGUMENTS(args)))))          \
	static __always_inline int use_##hook(struct cf_tag *tag, ##args)

#define DEFINE_GUARD(excused, otherwise, hook, args...)                                            \
	static __always_inline int guard_##hook(struct cf_tag *tag, ##args);                       \
	DEFINE_HOOK(hook, excused, otherwise, guard_##hook(tag HOOK_ARGUMENTS(args)))              \
	static __always_inline int guard_##hook(struct cf_tag *tag, ##args)

#define DEFINE_HOOK(hook, excused, otherwise, verdict)                                             \
	SEC("lsm/" #hook)                                                                          \
	int cf_##hook(unsigned long long *ctx)                                                     \
	{                                                                                          \
		struct cf_tag *tag = current_tag();                                                \
                                                                                                   \
		if (!tag || (excused))                                                             \
			return otherwise;                                                          \
		_Pragma("clang diagnostic push");                                                  \
		_Pragma("clang diagnostic ignored \"-Wint-conversion\"");                          \
		return as_verdict(verdict);                                                        \
		_Pragma("clang diagnostic pop");                                                   \
	}

#define HOOK_ARGUMENTS(args...) ___bpf_apply(HOOK_ARGUMENTS_, ___bpf_narg(args))
#define HOOK_ARGUMENTS_0
#define HOOK_ARGUMENTS_1 , (void *)ctx[0]
#define HOOK_ARGUMENTS_2 HOOK_ARGUMENTS_1, (void *)ctx[1]
#define HOOK_ARGUMENTS_3 HOOK_ARGUMENTS_2, (void *)ctx[2]
#define HOOK_ARGUMENTS_4 HOOK_ARGUMENTS_3, (void *)ctx[3]
#define HOOK_ARGUMENTS_5 HOOK_ARGUMENTS_4, (void *)ctx[4]
