# shellcheck shell=bash
# Makes a guest fit to install the package. Source common.sh first.

prepare_host() { # PACKAGE_DIR
  [[ ${CAPFENCE_GUEST-} == 1 ]] || die "this installs a package, so it runs only in a guest"
  # With --debian-13, the guest has a list of its own packages.
  if [[ ! -d /var/lib/dpkg ]]; then
    mkdir /var/lib/dpkg
    tar -xf "$1/dpkg.tar" -C /var/lib/dpkg
  fi
  # What the host may have, to keep services from starting or to shadow the package.
  rm -f /usr/sbin/policy-rc.d /etc/default/capfence
  mount -t tmpfs tmpfs /usr/local
}
