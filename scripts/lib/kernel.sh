# shellcheck shell=bash
# The cache of guest kernels. An entry is complete if it exists, and holds:
#
#   vmlinuz, config   the image and its build options
#   release           what `uname -r` prints
#   modules/          /lib/modules/RELEASE, indexed
#   early/            the modules that the initramfs needs, named in load order
#
# Delete an entry to move on to Debian's latest build of that series.

declare -rA KERNEL_METAPACKAGES=(
  [6.1]=linux-image-cloud-amd64
  [6.12]=linux-image-6.12-cloud-amd64
)
readonly EARLY_MODULES=(virtio_pci virtio_console virtiofs overlay)

kernel_dir() {
  realpath -m -- "${CAPFENCE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/capfence}/kernel-$1"
}

# Downloads the image that meta-package $1 stands for into the current
# directory. Further arguments are options for apt.
download_image() {
  local metapackage=$1 image
  shift
  image=$(LC_ALL=C apt-cache "$@" depends "$metapackage" |
    awk '$1 == "Depends:" && $2 ~ /^linux-image-/ && !seen++ { print $2 }')
  [[ -n $image ]] && apt-get "$@" -q download "$image"
}

# The system's package lists may be missing, or name a build that has left the
# archive. Lists of our own mend both, and need no privileges.
download_image_with_fresh_lists() {
  local options=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/apt-cache")
  rm -f ./*.deb
  mkdir -p lists/partial apt-cache
  # One broken source fails the update, though the kernel's may have been read.
  apt-get "${options[@]}" -q update || true
  download_image "$1" "${options[@]}"
}

# Copies the early modules of release $1, decompressed, from tree/ to entry/.
collect_early_modules() {
  local release=$1 modules module name position=10
  modules=$(modprobe --dirname tree --set-version "$release" --config /dev/null \
    --show-depends --all "${EARLY_MODULES[@]}" |
    sed -n 's|^insmod .*/tree/\(lib/modules/[^ ]*\).*|tree/\1|p' | awk '!seen[$0]++')
  mkdir entry/early
  while read -r module; do
    name=${module##*/}
    xz --decompress --force --stdout "$module" >"entry/early/$position-${name%.xz}"
    position=$((position + 1))
  done <<<"$modules"
}

# Turns the package in the current directory into entry/.
unpack_image() {
  local release
  dpkg-deb -x ./*.deb tree
  release=$(basename tree/lib/modules/*)
  depmod --basedir tree "$release"
  mkdir entry
  collect_early_modules "$release"
  mv "tree/boot/vmlinuz-$release" entry/vmlinuz
  mv "tree/boot/config-$release" entry/config
  mv "tree/lib/modules/$release" entry/modules
  echo "$release" >entry/release
}

# Runs in a subshell, which scopes the lock, the trap and the directory.
fetch_kernel() (
  local series=$1 dir=$2
  local metapackage=${KERNEL_METAPACKAGES[$series]} cache=${dir%/*} staging=$dir.partial
  PATH=$PATH:/usr/sbin:/sbin

  if ! mkdir -p "$cache" || [[ ! -w $cache ]]; then
    die "cannot write to $cache; set CAPFENCE_CACHE to another directory"
  fi
  exec 9<"$cache"
  flock 9
  [[ ! -d $dir ]] || return 0 # A concurrent run got there first.

  say "fetching Linux $series into $dir"
  trap 'rm -rf "$staging"' EXIT
  rm -rf "$staging"
  mkdir "$staging"
  cd "$staging" || return
  if ! { download_image "$metapackage" || download_image_with_fresh_lists "$metapackage"; } &>log; then
    cat log >&2
    die "cannot download $metapackage; apt needs Debian 12's main and security archives"
  fi
  unpack_image
  mv -T entry "$dir"
)

# Fetches kernel series $1 unless the cache has it.
ensure_kernel() {
  local dir
  dir=$(kernel_dir "$1")
  [[ -d $dir ]] || fetch_kernel "$1" "$dir"
}
