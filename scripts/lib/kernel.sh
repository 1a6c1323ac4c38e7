# shellcheck shell=bash
# The cache of guest kernels. Source cache.sh first. An entry holds:
#
#   vmlinuz, config   the image and its build options
#   release           what `uname -r` prints
#   modules/          /lib/modules/RELEASE, indexed
#   early/            the modules that the initramfs needs, named in load order
#
# Delete an entry to move on to Debian's latest build of that series.

readonly KERNELS=(6.1 6.12 6.18 newest)
declare -rA KERNEL_SUITES=([6.1]=bookworm [6.12]=trixie [6.18]=trixie-backports
  [newest]=trixie-backports)
readonly EARLY_MODULES=(virtio_pci virtio_console virtiofs overlay)

require_kernel() { # SERIES
  [[ -n $1 && -n ${KERNEL_SUITES[$1]-} ]] || die "--kernel must be one of ${KERNELS[*]}, not '$1'"
}

kernel_dir() {
  cache_entry "kernel-$1"
}

# Downloads the latest cloud kernel of a series into the current directory. apt gets sources and
# lists of its own, since the kernel may belong to another release than this machine.
download_image() { # SERIES
  local series=${1/newest/[0-9]+\\.[0-9]+} names release
  local apt=(-o "Dir::Etc::SourceList=$PWD/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/apt-cache" -o Dir::State::status=/dev/null
    -o Dir::Etc::Preferences=/dev/null -o Dir::Etc::PreferencesParts=/dev/null
    -o APT::Default-Release= -o Acquire::Languages=none)
  mkdir -p lists/partial apt-cache
  apt-get "${apt[@]}" -q update || return
  names=$(apt-cache "${apt[@]}" pkgnames linux-) || return
  release=$(sed -nE "s/^linux-image-($series\\..*-cloud-amd64)\$/\\1/p" <<<"$names" | sort -V | tail -n 1)
  [[ -n $release ]] || { echo "${KERNEL_SUITES[$1]} has no such kernel" && return 1; }
  # Later releases are split over several packages.
  grep -xF "$(printf "linux-%s-$release\n" image base binary modules)" <<<"$names" |
    xargs apt-get "${apt[@]}" -q download
}

# Copies the modules that are not built in and those that they need from tree/, decompressed and
# named in load order.
collect_modules() { # RELEASE TO_DIR MODULE...
  local release=$1 to=$2 modules module name position=10
  modules=$(modprobe --dirname tree --set-version "$release" --config /dev/null \
    --show-depends --all "${@:3}" |
    sed -n 's|^insmod .*/tree/\([^ ]*\).*|tree/\1|p' | awk '!seen[$0]++')
  mkdir "$to"
  for module in $modules; do
    name=${module##*/}
    xz --decompress --force --stdout "$module" >"$to/$position-${name%.xz}"
    position=$((position + 1))
  done
}

# Turns the packages in the current directory into entry/. Where they put a file varies by release.
unpack_image() {
  local package release
  mkdir -p tree/usr/lib entry
  ln -s usr/lib tree/lib
  for package in ./*.deb; do
    dpkg-deb --fsys-tarfile "$package" | tar -x --no-same-owner --keep-directory-symlink -C tree
  done
  release=$(basename tree/lib/modules/*)
  depmod --basedir tree "$release"
  collect_modules "$release" entry/early "${EARLY_MODULES[@]}"
  cp "$(find tree -type f -name 'vmlinuz*' -print -quit)" entry/vmlinuz
  cp "$(find tree -type f \( -name config -o -name "config-$release" \) -print -quit)" entry/config
  mv "tree/lib/modules/$release" entry/modules
  echo "$release" >entry/release
}

fetch_kernel() { # SERIES
  debian_sources "${KERNEL_SUITES[$1]}" >sources.list
  if ! download_image "$1" &>log; then
    cat log >&2
    die "cannot download Linux $1; CAPFENCE_MIRROR can name another Debian mirror"
  fi
  unpack_image
}

# Fetches kernel series $1 unless the cache has it.
ensure_kernel() {
  local dir
  dir=$(kernel_dir "$1")
  [[ -d $dir ]] || fill_entry "$dir" "Linux $1" fetch_kernel "$1"
}
