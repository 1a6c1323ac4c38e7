/* splice and sendfile call no hook for an end that is a pipe, and a named FIFO is a pipe. The
 * seccomp filter refuses the calls that may have a pipe at both ends. The others reach a hook for
 * their other end, which refuses them if they might touch a FIFO. Programs then fall back to read
 * and write.
 */
#pragma once

#include "state/handover.h"

static __always_inline bool is_named_fifo(const struct file *file)
{
	const struct inode *inode = BPF_CORE_READ(file, f_inode);

	return S_ISFIFO(BPF_CORE_READ(inode, i_mode)) &&
	       BPF_CORE_READ(inode, i_sb, s_magic) != PIPEFS_MAGIC;
}

static __always_inline void note_if_fifo(const struct cf_tag *tag, const struct file *file)
{
	if (S_ISFIFO(file->f_inode->i_mode) && file->f_inode->i_sb->s_magic != PIPEFS_MAGIC)
		flag_family(tag, CF_HAD_FIFO);
}

/* sendfile looks up its target after this hook, so the target can be checked here unless another
 * thread shares the descriptor table. splice has looked up both ends already, so it never can.
 */
__noinline int may_splice_fifo(void)
{
	const struct task_struct *task = (const struct task_struct *)bpf_get_current_task();
	const struct pt_regs *registers = own_registers();

	if (SYSCALL_NUMBER(registers) != __NR_sendfile)
		return SYSCALL_NUMBER(registers) == __NR_splice;
	return BPF_CORE_READ(task, files, count.counter) != 1 ||
	       is_named_fifo(file_at((__u32)SYSCALL_ARG1(registers)));
}

static __always_inline bool may_reach_fifo_unjudged(const struct cf_tag *tag)
{
	const struct cf_account *family = family_account_at(tag->slot);

	return family && READ_ONCE(family->flags) & CF_HAD_FIFO && may_splice_fifo();
}
