# shellcheck shell=bash
# The cache of guest kernels. Source cache.sh first. An entry holds:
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
  cache_entry "kernel-$1"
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

# Copies modules and those that they need from tree/, decompressed and named in load order.
collect_modules() { # RELEASE TO_DIR MODULE...
  local release=$1 to=$2 modules module name position=10
  modules=$(modprobe --dirname tree --set-version "$release" --config /dev/null \
    --show-depends --all "${@:3}" |
    sed -n 's|^insmod .*/tree/\(lib/modules/[^ ]*\).*|tree/\1|p' | awk '!seen[$0]++')
  mkdir "$to"
  while read -r module; do
    name=${module##*/}
    xz --decompress --force --stdout "$module" >"$to/$position-${name%.xz}"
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
  collect_modules "$release" entry/early "${EARLY_MODULES[@]}"
  mv "tree/boot/vmlinuz-$release" entry/vmlinuz
  mv "tree/boot/config-$release" entry/config
  mv "tree/lib/modules/$release" entry/modules
  echo "$release" >entry/release
}

fetch_kernel() { # METAPACKAGE
  download "$1" download_image "$1"
  unpack_image
}

# Fetches kernel series $1 unless the cache has it.
ensure_kernel() {
  local dir
  dir=$(kernel_dir "$1")
  [[ -d $dir ]] || fill_entry "$dir" "Linux $1" fetch_kernel "${KERNEL_METAPACKAGES[$1]}"
}
