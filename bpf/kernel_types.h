/* The fields of kernel structures that the programs read. CO-RE finds their offsets at load time,
 * so the build needs no BTF, and of the kernel's headers only those for user space.
 */
#pragma once

#include <stdbool.h>

#include <linux/bpf.h>
#include <linux/errno.h>
#include <linux/fcntl.h>
#include <linux/in.h>
#include <linux/magic.h>
#include <linux/stat.h>
#include <linux/types.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#define AF_UNSPEC 0
#define AF_UNIX 1
#define AF_INET 2
#define AF_INET6 10
#define AF_NETLINK 16
#define AF_PACKET 17
#define SOCK_STREAM 1
#define SOCK_DGRAM 2
#define SOCK_RAW 3
#define SOCK_PACKET 10
#define SOCK_BINDPORT_LOCK 8
#define IPPROTO_ICMPV6 58
#define NETLINK_ROUTE 0
#define NETLINK_AUDIT 9
#define TCP_ESTABLISHED 1
#define TCP_LISTEN 10
#define MSG_BATCH 0x40000
#define MSG_FASTOPEN 0x20000000

#define S_CASEFOLD (1 << 15)
#define MAY_WRITE 2
#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define FMODE_CREATED 0x100000
#define FMODE_BACKING_EITHER (3 << 24) /* It moved from one bit to the other within 6.12.y. */
#define __FMODE_EXEC 0x20
#define MAP_SHARED 0x1
#define PROT_WRITE 0x2
#define VM_READ 0x1
#define VM_WRITE 0x2
#define VM_SHARED 0x8
#define ATTR_TIMES_SET (1 << 16)
#define ATTR_TOUCH (1 << 17)
#define MNT_NOEXEC 0x04
#define MNT_READONLY 0x40
#define MNT_INTERNAL 0x4000
#define MNT_NS_INTERNAL ((__u64) - EINVAL)
#define PTRACE_MODE_ATTACH 2
#define CGRP_FREEZE 2
#define PFA_NO_NEW_PRIVS 0
#define ND_JUMPED 4
#define RENAME_EXCHANGE 2
#define RENAME_WHITEOUT 4

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct timespec64 {
	long long tv_sec;
};

struct list_head {
	struct list_head *next;
};

struct hlist_node {
	struct hlist_node *next;
};

struct hlist_head {
	struct hlist_node *first;
};

struct user_namespace {
	struct user_namespace *parent;
	int level;
};

typedef struct {
	int counter;
} atomic_t;

struct super_block {
	struct dentry *s_root;
	atomic_t s_active;
	struct user_namespace *s_user_ns;
	__u32 s_dev;
	unsigned long s_magic;
};

/* Before 6.18 its mounts were on a list_head. */
struct super_block___listed {
	struct list_head s_mounts;
};

struct super_block___chained {
	struct mount *s_mounts;
};

struct mount___listed {
	struct list_head mnt_instance;
};

struct mount___chained {
	struct mount *mnt_next_for_sb;
};

struct iattr {
	unsigned int ia_valid;
};

struct inode {
	void *i_fsnotify_marks;
	struct hlist_head i_dentry;
	__u16 i_mode;
	unsigned long i_ino;
	unsigned int i_flags;
	__u32 i_rdev;
	__u32 i_generation;
	struct super_block *i_sb;
};

struct proc_inode {
	struct pid *pid;
	struct inode vfs_inode;
};

struct qstr {
	__u32 hash;
	__u32 len;
	const unsigned char *name;
};

struct seqcount {
	unsigned int sequence;
};

struct seqcount_spinlock {
	struct seqcount seqcount;
};

struct dentry {
	struct seqcount_spinlock d_seq;
	struct dentry *d_parent;
	struct qstr d_name;
	struct inode *d_inode;
	struct super_block *d_sb;
	void *d_fsdata;
	struct hlist_node d_alias;
};

struct dentry___named_union {
	union {
		struct hlist_node d_alias;
	} d_u;
};

struct fsnotify_mark_connector {
	void *obj;
};

struct fsnotify_mark {
	struct list_head g_list;
	struct fsnotify_mark_connector *connector;
};

struct fsnotify_group {
	struct list_head marks_list;
};

struct vfsmount {
	struct dentry *mnt_root;
	struct super_block *mnt_sb;
	int mnt_flags;
};

struct ns_common {
	unsigned int inum;
};

struct mnt_namespace {
	struct ns_common ns;
};

/* Where the id of a mount namespace is. No later one has the same, unlike its inode number. */
struct mnt_namespace___numbered {
	__u64 seq;
};

struct ns_common___numbered {
	__u64 ns_id;
};

struct mount {
	struct mount *mnt_parent;
	struct dentry *mnt_mountpoint;
	struct vfsmount mnt;
	struct mnt_namespace *mnt_ns;
};

struct path {
	struct vfsmount *mnt;
	struct dentry *dentry;
};

struct fs_struct {
	struct path root;
};

struct nameidata {
	struct path path;
	unsigned int state;
};

struct nsproxy {
	struct mnt_namespace *mnt_ns;
	struct net *net_ns;
};

struct tty_struct {
	struct tty_struct *link;
	void *driver_data; /* For a pty's slave: its dentry. */
	struct list_head tty_files;
};

struct tty_file_private {
	struct tty_struct *tty;
	struct file *file;
	struct list_head list;
};

struct signal_struct {
	atomic_t live;
	int nr_threads;
	struct tty_struct *tty;
};

struct kern_ipc_perm {
	int id;
};

struct module {
	char name[56];
};

struct file_operations {
	struct module *owner;
};

enum pid_type {
	PIDTYPE_PID,
	PIDTYPE_TGID,
};

struct fown_struct {
	struct pid *pid;
	enum pid_type pid_type;
};

/* Before 6.12 the owner was part of the file. */
struct file___inline_owner {
	struct fown_struct f_owner;
};

struct file {
	struct fown_struct *f_owner;
	struct inode *f_inode;
	const struct file_operations *f_op;
	const struct cred *f_cred;
	struct path f_path;
	unsigned int f_mode;
	unsigned int f_flags;
	void *private_data;
};

/* Since 6.7. Before, such a file had the task's own path. */
struct backing_file {
	struct file file;
	struct path user_path;
};

struct vm_area_struct {
	unsigned long vm_start;
	unsigned long vm_end;
	unsigned long vm_flags;
	struct file *vm_file;
};

struct maple_range_64 {
	unsigned long pivot[15];
	void *slot[16];
};

struct maple_arange_64 {
	unsigned long pivot[9];
	void *slot[10];
};

struct maple_tree {
	void *ma_root;
};

struct mm_struct {
	struct maple_tree mm_mt;
};

struct fdtable {
	unsigned int max_fds;
	struct file **fd;
};

struct files_struct {
	atomic_t count;
	struct fdtable *fdt;
};

struct upid {
	int nr;
};

struct pid {
	unsigned int level;
	struct hlist_head tasks[1];
	struct upid numbers[];
};

typedef struct {
	__u32 val;
} kuid_t;

struct cred {
	kuid_t uid;
	kuid_t suid;
	kuid_t euid;
	struct user_namespace *user_ns;
	/* Its type changed in 6.3, but not its size. */
	struct {
		__u64 val;
	} cap_permitted, cap_inheritable, cap_bset;
};

struct cgroup {
	unsigned long flags;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct task_struct {
	struct css_set *cgroups;
	int pid;
	int tgid;
	unsigned int ptrace;
	unsigned long atomic_flags;
	__u64 start_time;
	struct task_struct *parent;
	struct mm_struct *mm;
	struct fs_struct *fs;
	int exit_state;
	char comm[16];
	struct task_struct *group_leader;
	struct pid *thread_pid;
	struct hlist_node pid_links[1];
	struct files_struct *files;
	struct nameidata *nameidata;
	struct nsproxy *nsproxy;
	struct signal_struct *signal;
	const struct cred *cred;
	const struct cred *real_cred;
	unsigned int in_execve : 1;
};

struct bpf_iter_meta {
	struct seq_file *seq;
	__u64 seq_num;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

struct bpf_iter__task_vma {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
	struct vm_area_struct *vma;
};

struct in6_addr {
	union {
		__be32 u6_addr32[4];
	} in6_u;
};

typedef struct {
	__s64 counter;
} atomic64_t;

struct net_device {
	char name[16];
	int ifindex;
	struct {
		struct net *net;
	} nd_net;
};

struct sk_buff {
	struct net_device *dev;
	unsigned int len;
	__u8 ip_summed : 2;
	__u32 csum; /* While it is partial: csum_start, and then csum_offset. */
	__u16 mac_header;
	unsigned char *data;
};

struct net {
	struct user_namespace *user_ns;
	__u64 net_cookie;
};

struct sock_common {
	struct {
		struct net *net;
	} skc_net;
	__be32 skc_daddr;
	__be32 skc_rcv_saddr;
	__be16 skc_dport;
	__u16 skc_num;
	int skc_bound_dev_if;
	unsigned short skc_family;
	volatile unsigned char skc_state;
	unsigned char skc_ipv6only : 1;
	unsigned char skc_reuseport : 1;
	atomic64_t skc_cookie;
	struct in6_addr skc_v6_daddr;
	struct in6_addr skc_v6_rcv_saddr;
};

struct sock {
	struct sock_common __sk_common;
	__u8 sk_kern_sock : 1;
	__u8 sk_userlocks : 4;
	__u16 sk_type;
	__u16 sk_protocol;
	struct socket *sk_socket;
	void *sk_reuseport_cb;
	struct {
		struct {
			int counter;
		} rmem_alloc;
	} sk_backlog;
};

struct socket {
	struct file *file;
	struct sock *sk;
};

union flowi_uli {
	struct {
		__be16 dport;
	} ports;
};

struct flowi4 {
	__be32 daddr;
	union flowi_uli uli;
};

struct flowi6 {
	struct in6_addr daddr;
	union flowi_uli uli;
};

struct flowi {
	union {
		struct flowi4 ip4;
		struct flowi6 ip6;
	} u;
};

struct inet_cork_full {
	struct flowi fl;
};

struct inet_sock {
	struct inet_cork_full cork;
};

struct udp_sock {
	struct inet_sock inet;
	int pending;
};

struct sockaddr_un {
	char sun_path[108];
};

struct unix_address {
	int len;
	struct sockaddr_un name[];
};

struct unix_sock {
	struct unix_address *addr;
	struct path path;
	struct sock *peer;
};

struct msghdr {
	void *msg_name;
	int msg_namelen;
	void *msg_control;
	unsigned long msg_controllen;
	unsigned int msg_flags;
};

#pragma clang attribute pop

struct sockaddr;

#define CONTAINER_OF(pointer, type, field)                                                         \
	((type *)((__u64)(pointer) - bpf_core_field_offset(type, field)))
