# shellcheck shell=bash
# The cache of what is taken from Debian's packages without installing them. Source common.sh first.

cache_entry() { # NAME
  realpath -m -- "${CAPFENCE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/capfence}/$1"
}

# The system's package lists may be missing, or name a build that has left the
# archive. Lists of our own mend both, and need no privileges.
download_with_fresh_lists() { # COMMAND...
  local options=(-o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/apt-cache")
  rm -f ./*.deb
  mkdir -p lists/partial apt-cache
  # One broken source fails the update, though the one that we need may have been read.
  apt-get "${options[@]}" -q update || true
  "$@" "${options[@]}"
}

# Runs a command that downloads packages into the current directory, and that
# takes options for apt as further arguments.
download() { # WHAT COMMAND...
  local what=$1
  shift
  if ! { "$@" || download_with_fresh_lists "$@"; } &>log; then
    cat log >&2
    die "cannot download $what"
  fi
}

# Prints the address at which apt finds one of Debian's own suites, if it does. Other archives use
# the names of its releases too, but not with these suffixes, and not with its Origin.
configured_mirror() { # -updates|-security LABEL
  # shellcheck disable=SC2016 # apt expands these.
  {
    apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
      grep -E "^(bookworm|trixie|(old)?stable)$1 " || true
    apt-get indextargets --format '$(RELEASE) $(REPO_URI)' 'Origin: Debian' "Label: $2"
  } | awk '$2 !~ /^cdrom/ && !found++ { print $2 }'
}

# Prints apt's source lines for a suite of any Debian release, at the mirror that this machine uses.
debian_sources() { # SUITE
  local mirror security line='deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] %s %s main\n'
  command -v apt-get >/dev/null || die "fetching Debian's packages takes apt, which this system lacks"
  mirror=${CAPFENCE_MIRROR:-$(configured_mirror -updates Debian)}
  [[ -n $mirror ]] || die "apt knows no Debian mirror here; set CAPFENCE_MIRROR to the address of one"
  security=$(configured_mirror -security Debian-Security)
  # shellcheck disable=SC2059
  printf "$line" "$mirror" "$1"
  # shellcheck disable=SC2059
  [[ $1 == *-backports || -z $security ]] || printf "$line" "$security" "$1-security"
}

# Runs COMMAND in an empty directory, and moves the entry/ that it leaves there
# to DIR. So an entry is complete if it exists. The subshell scopes the lock, the
# trap and the directory.
fill_entry() ( # DIR WHAT COMMAND...
  local dir=$1 what=$2
  local cache=${dir%/*} staging=$dir.partial
  shift 2
  PATH=$PATH:/usr/sbin:/sbin

  if ! mkdir -p "$cache" || [[ ! -w $cache ]]; then
    die "cannot write to $cache; set CAPFENCE_CACHE to another directory"
  fi
  exec 9<"$cache"
  flock 9
  [[ ! -d $dir ]] || return 0 # A concurrent run got there first.

  say "fetching $what into $dir"
  trap 'rm -rf "$staging"' EXIT
  rm -rf "$staging"
  mkdir "$staging"
  cd "$staging" || return
  "$@"
  mv -T entry "$dir"
)
