# shellcheck shell=bash
# A small Debian 13 for `scripts/guest --debian-13`. Source cache.sh first.
#
# It has the libraries that the package may depend on and what the demo runs, and no compiler.

readonly ROOT_PACKAGES=(passwd libbpf1 libprometheus-cpp-core1.0 libsqlite3-0 init-system-helpers
  ca-certificates systemd sysvinit-utils kmod iproute2 procps bpftool jq curl busybox openssl python3)

# A root that was made of other packages is not used.
root_dir() {
  cache_entry "root-debian-13-$(cksum <<<"${ROOT_PACKAGES[*]}" | cut -d ' ' -f 1)"
}

# By way of an archive, so that all of it belongs to the user who fetches it.
fetch_root() {
  debian_sources trixie >sources.list
  mkdir entry
  if ! mmdebstrap --variant=apt --format=tar --include="${ROOT_PACKAGES[*]}" trixie - - \
    <sources.list 2>log | tar -x --no-same-owner --exclude='./dev/*' -C entry; then
    cat log >&2
    die "cannot make a Debian 13 root; that takes root, or a range in /etc/subuid and /etc/subgid"
  fi
}

ensure_root() {
  local dir
  dir=$(root_dir)
  [[ -d $dir ]] || fill_entry "$dir" "a Debian 13 root" fetch_root
}
