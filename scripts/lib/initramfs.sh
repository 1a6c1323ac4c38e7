# shellcheck shell=bash
# Packs the initramfs, which carries one run's request into the guest.

# Prints its arguments as one command for a POSIX shell, whatever they contain.
shell_line() {
  local word
  for word; do
    printf "'%s' " "${word//\'/\'\\\'\'}"
  done
  echo
}

# Writes ./initramfs for the kernel in cache entry $1. The caller has put the
# files `mounts` and `request` in ./root/guest; the guest's scripts describe them.
pack_initramfs() {
  local kernel=$1
  cp "$LIB/guest-boot" root/init
  cp "$LIB/guest-init" root/guest/init
  cp "$LIB/guest-systemd" root/guest/systemd
  cp /bin/busybox root/guest/busybox
  cp -r "$kernel/early" "$kernel/config" root/
  chmod 755 root root/init root/guest/{init,systemd,busybox}
  (cd root && find . | cpio --create --format=newc --owner=0:0 --quiet) >initramfs
}
