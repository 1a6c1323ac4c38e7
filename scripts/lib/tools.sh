# shellcheck shell=bash
# Programs that the tests need from packages which would start a service if they
# were installed. packages.txt has their libraries. Source cache.sh and system.sh first.

readonly TOOL_PROGRAMS=(apparmor_parser auditd auditctl ausearch etcd etcdctl promtool)

tools_dir() {
  cache_entry "tools-$(system_name)"
}

download_tools() { # APT_OPTION...
  local promtool=promtool
  [[ $(system_name) != debian-12 ]] || promtool=prometheus
  apt-get "$@" -q download apparmor auditd etcd-client etcd-server "$promtool"
}

fetch_tools() {
  local package program
  download "${TOOL_PROGRAMS[*]}" download_tools
  for package in ./*.deb; do
    dpkg-deb -x "$package" tree
  done
  mkdir entry
  for program in "${TOOL_PROGRAMS[@]}"; do
    mv "$(find tree -type f -path "*bin/$program")" entry/
  done
}

ensure_tools() {
  local dir
  dir=$(tools_dir)
  [[ -d $dir ]] || fill_entry "$dir" "${TOOL_PROGRAMS[*]}" fetch_tools
}
