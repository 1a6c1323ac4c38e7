# shellcheck shell=bash
# Which host directories the guest sees.

shares=()                  # Physical paths, none inside another.
declare -A share_aliases=() # A name that has a symlink in it -> its physical path.

is_within() { # PATH DIR
  [[ $1/ == "$2"/* ]]
}

is_shared() { # PHYSICAL_PATH
  local share
  for share in "${shares[@]}"; do
    if is_within "$1" "$share"; then return 0; fi
  done
  return 1
}

add_share() { # DIR
  local path name share kept=()
  [[ -d $1 && -r $1 && -x $1 ]] || die "cannot share '$1': not a readable directory"
  path=$(realpath -- "$1")
  name=$(realpath --no-symlinks -- "$1")
  case $path/ in
    // | /dev/ | /proc/* | /sys/*) die "cannot share '$1': the guest needs its own" ;;
  esac
  [[ $name == "$path" ]] || share_aliases[$name]=$path
  if is_shared "$path"; then return; fi

  for share in "${shares[@]}"; do
    is_within "$share" "$path" || kept+=("$share")
  done
  shares=("${kept[@]}" "$path")
}

# Prints the guest's commands for the aliases; see guest-boot.
alias_commands() {
  local name
  for name in "${!share_aliases[@]}"; do
    shell_line alias_share "$name" "${share_aliases[$name]}"
  done
}
