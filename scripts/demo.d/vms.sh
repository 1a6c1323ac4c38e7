# shellcheck shell=bash
# QEMU microVMs whose guests run the lines that they are sent. Source stage.sh first.
# shellcheck disable=SC2034,SC2154

readonly BOOT_PATIENCE=400
image=''
declare -A monitor=()

set_vm_stage() { # PROGRAM_DIR MODULE
  image=$(realpath "$1/../microvm")
  export PATH=$1:$PATH:/usr/sbin
  unset SUDO_UID SUDO_GID # That user may not be able to reach the build.
  cd "$HERE" || exit
  modprobe "$2"
  [[ -e /dev/kvm ]] || modprobe kvm_amd || modprobe kvm_intel || die "the microVMs need KVM"
  set_stage
}

start_vm() { # SANDBOX QEMU_OPTION...
  local folder=$work/vm-${1##*/} in out control class
  mkdir "$folder"
  mkfifo "$folder"/{in,out,monitor.in,monitor.out}
  exec {control}<>"$folder/monitor.in"
  for class in fs:read fs:write; do capfence cap mint "$1" "$class" "$folder" >/dev/null; done
  local line=(capfence exec "$1" --
    qemu-system-x86_64 -M 'microvm,pit=off,pic=off,rtc=off' -accel kvm -cpu host -m 256
    -nodefaults -no-user-config -display none -no-reboot -serial stdio
    -kernel "$image/vmlinuz" -initrd "$image/initramfs"
    -append 'console=ttyS0 loglevel=0 panic=-1 mitigations=off cryptomgr.notests'
    -monitor "pipe:$folder/monitor" "${@:2}")
  printf '\n  %s$ %s &%s\n' "$bold" "${line[*]}" "$plain"
  "${line[@]}" <"$folder/in" &>"$folder/out" &
  agent_pid[$1]=$!
  exec {in}>"$folder/in" {out}<"$folder/out"
  agent_in[$1]=$in agent_out[$1]=$out monitor[$1]=$control
  listen_to "$1" 0
}

# Reads what a guest prints, up to the status that ends it.
listen_to() { # SANDBOX EXPECTED_STATUS
  local line
  output=''
  while IFS= read -r -t "$BOOT_PATIENCE" -u "${agent_out[$1]}" line; do
    if [[ $line == '--status '* ]]; then
      output=${output%$'\n'}
      indent "$output"
      [[ $line == "--status $2" ]] || die "that should have exited with $2, not ${line#* }"
      return
    fi
    output+=$line$'\n'
  done
  die "the guest of $1 does not answer: $output"
}

inside() { # SANDBOX COMMAND_LINE [EXPECTED_STATUS]
  printf '\n  %s%s VM# %s%s\n' "$bold" "$1" "$2" "$plain"
  echo "$2" >&"${agent_in[$1]}"
  listen_to "$1" "${3:-0}"
}
