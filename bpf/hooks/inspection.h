/* Lets the daemon find what a commit can't stop by itself: a call that is blocked after its hook
 * allowed it, and a shared mapping. Two iterators list them, and cf_inspect judges each again.
 *
 * The daemon's thread has a tag in cf_inspections, whose `batch` holds a fence value. Only the
 * sandboxes that have changed since then, or whose ancestors have, are listed.
 */
#pragma once

#include "decide/inotify.h"
#include "decide/mappings.h"

static __always_inline struct cf_tag *own_inspection(void)
{
	const __u64 thread = (__u32)bpf_get_current_pid_tgid();

	return bpf_map_lookup_elem(&cf_inspections, &thread);
}

__noinline int has_changed_since(__u64 handle, __u64 fence)
{
	for (int level = 0; level <= CF_MAX_NESTING && handle; level++) {
		const struct cf_sandbox *sandbox = sandbox_by_handle(handle);

		if (!sandbox || load_acquire(sandbox->changed) >= fence)
			return sandbox != NULL;
		handle = sandbox->parent;
	}
	return false;
}

static __always_inline const struct cf_tag *tag_to_inspect(const struct task_struct *task)
{
	const struct cf_tag *tag =
		task->exit_state || !address_of(task->mm) ? NULL : tag_of((__u64)task);
	const struct cf_tag *inspection = tag ? own_inspection() : NULL;

	return inspection && state_of(tag) != CF_DEFERRED &&
			       has_changed_since(load_acquire(tag->handle), inspection->batch)
		       ? tag
		       : NULL;
}

static __always_inline void write_use(struct seq_file *seq, const struct task_struct *task,
				      const struct cf_tag *tag, struct cf_use use)
{
	use.task = address_of(task);
	use.handle = load_acquire(tag->handle);
	use.pid = task->tgid;
	use.tid = task->pid;
	use.tracer = task->ptrace ? task->parent->tgid : 0;
	bpf_seq_write(seq, &use, sizeof(use));
}

SEC("iter/task")
int cf_list_calls(struct bpf_iter__task *ctx)
{
	struct task_struct *task = ctx->task;
	const struct cf_tag *tag = task ? tag_to_inspect(task) : NULL;
	const struct pt_regs *registers;
	enum cf_call call = CF_CALL_NONE;
	__u64 used;

	if (!task || !tag)
		return 0;
	registers = registers_of(task);
	used = load_acquire(tag->used_classes);
	if (is_in_call(registers) && makes_mappings(SYSCALL_NUMBER(registers)))
		call = CF_CALL_MAPS;
	else if (is_in_call(registers) && moves_data(SYSCALL_NUMBER(registers)) && used)
		call = used & UNDECIDED ? CF_CALL_UNDECIDED : CF_CALL_ALLOWED;
	write_use(ctx->meta->seq, task, tag, (struct cf_use){.call = call});
	return 0;
}

/* The daemon attaches this for one thread at a time. It first writes an entry with no file, since a
 * thread that has gone would otherwise look like one with no writable mapping.
 */
SEC("iter/task_vma")
int cf_list_mappings(struct bpf_iter__task_vma *ctx)
{
	struct vm_area_struct *area = ctx->vma;
	struct task_struct *task = ctx->task;
	const struct cf_tag *tag = task ? tag_of((__u64)task) : NULL;

	if (!task || !area || !tag)
		return 0;
	if (!ctx->meta->seq_num)
		write_use(ctx->meta->seq, task, tag, (struct cf_use){});
	if (writes_file(area->vm_flags) && address_of(area->vm_file))
		write_use(ctx->meta->seq, task, tag,
			  (struct cf_use){.file = address_of(area->vm_file),
					  .start = area->vm_start,
					  .end = area->vm_end});
	return 0;
}

/* A read or a write of a regular file never blocks for long, so it is left to finish. */
static __always_inline enum cf_reason inspect_file(struct cf_tag *tag, __u64 address, __u64 used)
{
	const struct file *file = (const struct file *)address;
	const struct inode *inode = BPF_CORE_READ(file, f_inode);
	const __u32 type = BPF_CORE_READ(inode, i_mode) & S_IFMT;
	const enum cf_class cls = used & CLASS_BIT(CF_FS_READ) ? CF_FS_READ : CF_FS_WRITE;
	const bool foreign = cls == CF_FS_READ && is_foreign_terminal(tag, address);
	const bool is_tun = type == S_IFCHR && BPF_CORE_READ(inode, i_rdev) == CF_TUN_DEVICE;
	const enum tap_binding binding =
		is_tun ? binding_of_tap(tag, device_of_tun(address)) : TAP_UNBOUND;

	if (binding != TAP_UNBOUND)
		return binding == TAP_OURS ? CF_ALLOWED : CF_ISOLATION;
	if (!foreign && is_exempt_at(tag, address))
		return CF_ALLOWED;
	if (is_inotify(file))
		return are_watches_allowed(tag, address) ? CF_ALLOWED : CF_NO_CAPABILITY;
	if (type == S_IFREG || type == S_IFDIR)
		return CF_ALLOWED;
	set_path(tag,
		 (struct cf_step){
			 (__u64)CONTAINER_OF(BPF_CORE_READ(file, f_path.mnt), struct mount, mnt),
			 (__u64)BPF_CORE_READ(file, f_path.dentry)},
		 UNOWNED);
	tag->query.constraints.foreign_terminal = foreign;
	tag->query.constraints.not_learned = true;
	if (decide_path(tag, cls) != CF_ALLOWED || !is_tun || may_await_tap(tag, address))
		return tag->query.reason;
	set_object(tag, CF_OBJECT_TUN, 0, 0, 0);
	return decide(tag, CF_NET_RAW);
}

/* Repeats the decision on the other task's last query. */
static __always_inline enum cf_reason inspect_query(struct cf_tag *tag, const struct cf_tag *other,
						    __u64 used)
{
	const enum cf_object_kind kind = other->query.object.kind;

	set_path(tag, other->query.place.start, UNOWNED);
	tag->query.constraints.not_learned = true;
	if (kind == CF_OBJECT_PATH)
		return decide_path(tag, CF_UNIX_CONNECT);
	tag->query.object = other->query.object;
	tag->socket = other->socket;
	if (kind == CF_OBJECT_HOST)
		tag->query.place.host = other->query.place.host;
	if (kind == CF_OBJECT_ABSTRACT && !locate_abstract(tag))
		return CF_LIMIT;
	if (kind == CF_OBJECT_ENDPOINT &&
	    is_free_endpoint(tag, used & CLASS_BIT(CF_NET_BIND) ? CF_NET_BIND : CF_NET_CONNECT))
		return CF_ALLOWED;
	return decide(tag, take_lowest_bit(&used));
}

/* Takes the `task` and `file` of a cf_use, and returns a cf_reason. It is attached to no
 * tracepoint: raw_tp is just a type of program that the daemon can run and that can't sleep.
 */
SEC("raw_tp")
int cf_inspect(struct bpf_raw_tracepoint_args *ctx)
{
	const __u64 task = ctx->args[0], mapped = ctx->args[1];
	const struct cf_tag *other = tag_of(task);
	struct cf_tag *tag = own_inspection();
	__u64 used, file;

	if (!tag || !other)
		return tag ? CF_ALLOWED : CF_LIMIT;
	tag->handle = load_acquire(other->handle);
	tag->sandbox_id = tag->handle >> CF_SLOT_BITS;
	tag->slot = slot_of(tag->handle);
	tag->enforcement_state = other->enforcement_state;
	open_query(tag);
	tag->query.other_task = task;
	if (mapped) {
		if (!set_path_to_mapped(tag, mapped))
			return CF_ALLOWED;
		tag->query.constraints.not_learned = true;
		return decide_path(tag, CF_FS_WRITE);
	}
	used = load_acquire(other->used_classes);
	file = READ_ONCE(other->used_file);
	if (!used || used & UNDECIDED)
		return used ? CF_LIMIT : CF_ALLOWED;
	return file ? inspect_file(tag, file, used) : inspect_query(tag, other, used);
}
