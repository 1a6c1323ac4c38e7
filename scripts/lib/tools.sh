# shellcheck shell=bash
# Programs that the tests need from packages which would start a service if they
# were installed. packages.txt has their libraries. Source cache.sh and system.sh first.

readonly TOOL_PROGRAMS=(apparmor_parser auditd auditctl ausearch etcd etcdctl promtool
  podman conmon catatonit netavark crun runc docker dockerd docker-proxy containerd
  containerd-shim-runc-v2 ctr)

tools_dir() {
  cache_entry "tools-$(system_name)-$(cksum <<<"${TOOL_PROGRAMS[*]}" | cut -d ' ' -f 1)"
}

download_tools() { # APT_OPTION...
  local by_release=(promtool docker-cli)
  [[ $(system_name) != debian-12 ]] || by_release=(prometheus)
  apt-get "$@" -q download apparmor auditd etcd-client etcd-server podman conmon catatonit netavark \
    crun runc docker.io containerd containernetworking-plugins "${by_release[@]}"
}

fetch_tools() {
  local package program
  download "${TOOL_PROGRAMS[*]}" download_tools
  for package in ./*.deb; do
    dpkg-deb -x "$package" tree
  done
  mkdir -p entry/cni
  for program in "${TOOL_PROGRAMS[@]}"; do
    mv "$(find tree -type f \( -path "*bin/$program" -o -path "*/podman/$program" \))" entry/
  done
  mv tree/usr/lib/cni/{bridge,host-local,loopback} entry/cni/
}

ensure_tools() {
  local dir
  dir=$(tools_dir)
  [[ -d $dir ]] || fill_entry "$dir" "${TOOL_PROGRAMS[*]}" fetch_tools
}
