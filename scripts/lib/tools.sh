# shellcheck shell=bash
# Programs that the tests need from packages which would start a service if they
# were installed. packages.txt has their libraries. Source cache.sh first.

readonly TOOL_PACKAGES=(apparmor auditd etcd-client etcd-server prometheus)
readonly TOOL_PROGRAMS=(sbin/apparmor_parser sbin/auditd sbin/auditctl sbin/ausearch
  usr/bin/{etcd,etcdctl,promtool})

tools_dir() {
  cache_entry "tools-$(IFS=- && echo "${TOOL_PACKAGES[*]}")"
}

download_tools() { # APT_OPTION...
  apt-get "$@" -q download "${TOOL_PACKAGES[@]}"
}

fetch_tools() {
  local package
  download "${TOOL_PACKAGES[*]}" download_tools
  for package in ./*.deb; do
    dpkg-deb -x "$package" tree
  done
  mkdir entry
  mv "${TOOL_PROGRAMS[@]/#/tree/}" entry/
}

ensure_tools() {
  local dir
  dir=$(tools_dir)
  [[ -d $dir ]] || fill_entry "$dir" "${TOOL_PROGRAMS[*]##*/}" fetch_tools
}
