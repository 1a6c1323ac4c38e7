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
    die "cannot download $what; apt needs Debian 12's main and security archives"
  fi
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
