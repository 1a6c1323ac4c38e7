# shellcheck shell=bash
# Which system this is, and what it calls the packages in packages.txt.

# Prints debian-12, debian-13, debian-like, fedora, arch or other.
system_name() (
  local ID='' ID_LIKE='' VERSION_ID=''
  # shellcheck source=/dev/null
  source "${CAPFENCE_OS_RELEASE:-/etc/os-release}" 2>/dev/null || true
  case " $ID-$VERSION_ID $ID $ID_LIKE " in
    ' debian-12 '* | ' debian-13 '*) echo "debian-$VERSION_ID" ;;
    *' debian '* | *' ubuntu '*) echo debian-like ;;
    *' fedora '*) echo fedora ;;
    *' arch '*) echo arch ;;
    *) echo other ;;
  esac
)

packages_for() { # SYSTEM PURPOSE_PATTERN
  awk -v name="$1" -v purpose="^($2)\$" '
    $1 ~ purpose && ($2 == name || index(name, $2 "-") == 1) { for (i = 3; i <= NF; i++) print $i }
  ' "${BASH_SOURCE[0]%/*}/packages.txt" | sort -u
}

as_root() { # COMMAND...
  if ((EUID == 0)); then
    "$@"
  else
    command -v sudo >/dev/null || die "this step needs root: install sudo, or run this script as root"
    sudo "$@"
  fi
}

apt_get() { # ARGUMENT...
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300 "$@" >&2
}
