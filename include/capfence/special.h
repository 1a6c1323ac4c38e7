/* The file systems and devices that get special treatment. verdict.h says what that is. */
#pragma once

#include <linux/magic.h>
#include <linux/types.h>

#ifdef __cplusplus
#include <sys/stat.h>
#else
#include <linux/stat.h>
#include <stdbool.h>
#endif

/* A BPF function that is not inlined can't take a struct by value, and costs a stack frame. */
#define CF_INLINE static inline __attribute__((always_inline))

#define CF_CONFIGFS_MAGIC 0x62656570
#define CF_FUSE_CTL_MAGIC 0x65735543
#define CF_HFSPLUS_MAGIC 0x482b
#define CF_NTFS_MAGIC 0x5346544e
#define CF_NTFS3_MAGIC 0x7366746e
#define CF_MQUEUE_MAGIC 0x19800202
#define CF_NFSD_MAGIC 0x6e667364
#define CF_RPC_PIPEFS_MAGIC 0x67596969

/* File systems of kernel settings. No sandbox writes to these. */
static inline bool cf_holds_settings(__u32 magic)
{
	return magic == SYSFS_MAGIC || magic == CGROUP_SUPER_MAGIC ||
	       magic == CGROUP2_SUPER_MAGIC || magic == SECURITYFS_MAGIC ||
	       magic == SELINUX_MAGIC || magic == SMACK_MAGIC || magic == AAFS_MAGIC ||
	       magic == CF_CONFIGFS_MAGIC || magic == EFIVARFS_MAGIC || magic == PSTOREFS_MAGIC ||
	       magic == BINFMTFS_MAGIC || magic == RDTGROUP_SUPER_MAGIC ||
	       magic == CF_FUSE_CTL_MAGIC || magic == CF_NFSD_MAGIC || magic == CF_RPC_PIPEFS_MAGIC;
}

/* No sandbox even reads these, since that reaches into other tasks. */
static inline bool cf_is_closed(__u32 magic)
{
	return magic == BPF_FS_MAGIC || magic == DEBUGFS_MAGIC || magic == TRACEFS_MAGIC ||
	       magic == CF_MQUEUE_MAGIC;
}

/* On these, and in a directory with the casefold attribute, a file answers to several names. */
static inline bool cf_ignores_case(__u32 magic)
{
	return magic == MSDOS_SUPER_MAGIC || magic == EXFAT_SUPER_MAGIC ||
	       magic == CIFS_SUPER_MAGIC || magic == SMB2_SUPER_MAGIC || magic == CF_NTFS_MAGIC ||
	       magic == CF_NTFS3_MAGIC || magic == CF_HFSPLUS_MAGIC;
}

/* Without the group's right to execute, the set-gid bit means nothing. */
CF_INLINE bool cf_is_set_id(__u32 mode)
{
	return S_ISREG(mode) &&
	       (mode & S_ISUID || (mode & (S_ISGID | S_IXGRP)) == (S_ISGID | S_IXGRP));
}

CF_INLINE bool cf_is_device(__u32 mode)
{
	return S_ISCHR(mode) || S_ISBLK(mode);
}

/* Device numbers, as the kernel keeps them. */
#define CF_DEVICE(major, minor) ((__u32)(major) << 20 | (minor))
#define CF_MAJOR(device) ((device) >> 20)
#define CF_TTY_DEVICE CF_DEVICE(5, 0)
#define CF_PTMX_DEVICE CF_DEVICE(5, 2)
#define CF_TUN_DEVICE CF_DEVICE(10, 200)
#define CF_KVM_DEVICE CF_DEVICE(10, 232)
#define CF_NVIDIA_MAJOR 195
#define CF_FIRST_RENDER_DEVICE CF_DEVICE(226, 128)
#define CF_LAST_RENDER_DEVICE CF_DEVICE(226, 191)

/* null, zero, full, random, urandom, and one's own terminal. */
static inline bool cf_is_basic_device(__u32 device)
{
	return device == CF_DEVICE(1, 3) || device == CF_DEVICE(1, 5) ||
	       (device >= CF_DEVICE(1, 7) && device <= CF_DEVICE(1, 9)) || device == CF_TTY_DEVICE;
}

/* A grant of /dev or / must not reach disks, consoles or input devices, and through them the rest
 * of the machine. It reaches the basic character devices, and what VMMs and GPU work open. Any
 * other needs a grant that names it.
 */
static inline bool cf_is_harmless_device(__u32 device)
{
	return cf_is_basic_device(device) || device == CF_TUN_DEVICE || device == CF_KVM_DEVICE ||
	       CF_MAJOR(device) == CF_NVIDIA_MAJOR ||
	       (device >= CF_FIRST_RENDER_DEVICE && device <= CF_LAST_RENDER_DEVICE);
}
