# shellcheck shell=bash
# QEMU's command line. Each add_* function appends to the array `qemu`. Files
# are named relative to the run's directory, which keeps socket paths short and
# the user's commas away from QEMU's option parser.

qemu=(qemu-system-x86_64 -nodefaults -no-user-config -display none -nic none -no-reboot)
accelerator_args=''

# Some nested hosts have a /dev/kvm that opens but cannot run a stock guest. So
# ask for the CPU's support too, and see the firmware through to its reboot.
kvm_works() {
  [[ -r /dev/kvm && -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo &&
    timeout --foreground --signal=KILL 3 \
      "${qemu[@]}" -accel kvm -cpu host -boot reboot-timeout=0 </dev/null
} &>/dev/null

add_accelerator() { # KERNEL_SERIES
  # Emulated, the kernel is slower with these: it copies memory a byte at a time, for one.
  local accelerator=${CAPFENCE_ACCEL-} cpu=max,-erms,-fsrm,-la57,-pku
  # QEMU 7.2 can leave a pointer in the flags after cmpxchg16b, and the kernel then dies of a double
  # fault. Older kernels use that instruction in every allocation, unless the CPU lacks it. The
  # newest seldom does, and can't do without it.
  [[ $1 == newest ]] || cpu+=,-cx16
  if [[ -z $accelerator ]]; then
    accelerator=tcg
    if kvm_works; then accelerator=kvm; fi
  fi
  case $accelerator in
    kvm) qemu+=(-accel kvm -cpu host) ;;
    tcg)
      qemu+=(-accel 'tcg,thread=multi' -cpu "$cpu")
      # A program that starts at the same address again reuses QEMU's translation of its code.
      accelerator_args=norandmaps
      ;;
    counting) qemu+=(-accel tcg -cpu max -icount shift=0) ;;
    *) die "CAPFENCE_ACCEL must be kvm or tcg, not '$accelerator'" ;;
  esac
}

add_machine() { # MEMORY_MIB CPUS
  # virtiofsd maps the guest's memory, so that has to be shared.
  qemu+=(-machine 'pc,memory-backend=ram' -m "$1" -smp "$2"
    -object "memory-backend-memfd,id=ram,size=$1M,share=on"
    -serial file:console -device 'virtio-serial-pci,ioeventfd=off,max_ports=4')
}

add_kernel() { # IMAGE EXTRA_ARGS
  # Log level 5 lets warnings through. A panic reboots at once, which ends QEMU.
  # The timer check fails spuriously when the host is busy.
  qemu+=(-kernel "$1" -initrd initramfs
    -append "console=ttyS0 loglevel=5 oops=panic panic=-1 no_timer_check $accelerator_args $2")
}

# Adds a port whose output goes to the file of the same name. A file never
# pushes back, and with ioeventfd=off QEMU writes it before the guest's write
# returns. So nothing is in flight at power-off, however slow our reader is.
add_output_port() { # NAME
  : >"$1"
  qemu+=(-chardev "file,id=$1,path=$1,append=on" -device "virtserialport,chardev=$1,name=$1")
}

add_terminal() {
  qemu+=(-chardev 'stdio,id=terminal,signal=off'
    -device 'virtconsole,chardev=terminal,name=terminal')
}

add_virtiofs() { # TAG, served at TAG.sock
  qemu+=(-chardev "socket,id=$1,path=$1.sock" -device "vhost-user-fs-pci,chardev=$1,tag=$1")
}
