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

/* Deferral has a deadline, or a jailer that never executes its program would stay unenforced. A
 * runtime has none: it may wait for any time between `create` and `start`, and runs nothing of the
 * container's without an exec.
 */
__noinline int deferral_has_expired(const struct cf_tag *tag)
{
	const struct cf_account *account = tag && !container_number(tag) ? account_of(tag) : NULL;
	const __u64 enforce_by = account ? READ_ONCE(account->enforce_by) : 0;

	return enforce_by && has_passed(enforce_by);
}

static __always_inline bool is_deferred(struct cf_tag *tag)
{
	if (state_of(tag) != CF_DEFERRED)
		return false;
	if (!deferral_has_expired(tag))
		return true;
	set_state(tag, CF_ENFORCED);
	return false;
}

/* Defines the program cf_HOOK. Its body runs only for enforced tasks, gets their `tag` and the
 * hook's first arguments, and returns 0 or a negative errno.
 */
#define LSM_HOOK(hook, args...) DEFINE_HOOK(is_deferred(tag), 0, hook, ##args)
#define LSM_HOOK_EVEN_DEFERRED(hook, args...) DEFINE_HOOK(false, 0, hook, ##args)
/* The same, where `otherwise` is the verdict for tasks that are not enforced. */
#define LSM_HOOK_ELSE(otherwise, hook, args...)                                                    \
	DEFINE_HOOK(is_deferred(tag), otherwise, hook, ##args)
/* The same, for a call that can block on a socket, which the daemon may have to interrupt. */
#define BLOCKING_LSM_HOOK(hook, args...)                                                           \
	static __always_inline int body_of_##hook(struct cf_tag *tag, ##args);                     \
	DEFINE_PROGRAM(hook, is_deferred(tag), 0,                                                  \
		       (begin_use(tag), end_use(tag, body_of_##hook(tag HOOK_ARGUMENTS(args)))))   \
	static __always_inline int body_of_##hook(struct cf_tag *tag, ##args)

#define DEFINE_HOOK(skipped, otherwise, hook, args...)                                             \
	static __always_inline int body_of_##hook(struct cf_tag *tag, ##args);                     \
	DEFINE_PROGRAM(hook, skipped, otherwise, body_of_##hook(tag HOOK_ARGUMENTS(args)))         \
	static __always_inline int body_of_##hook(struct cf_tag *tag, ##args)

#define DEFINE_PROGRAM(hook, skipped, otherwise, verdict)                                          \
	SEC("lsm/" #hook)                                                                          \
	int cf_##hook(unsigned long long *ctx)                                                     \
	{                                                                                          \
		struct cf_tag *tag = current_tag();                                                \
                                                                                                   \
		if (!tag || (skipped))                                                             \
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
