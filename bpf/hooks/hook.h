/* The macros that define an LSM program. */
#pragma once

#include "decide/require.h"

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
