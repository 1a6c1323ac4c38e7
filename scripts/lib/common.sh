# shellcheck shell=bash
# Messages, for the scripts that source this file.

say() {
  printf '%s: %s\n' "${0##*/}" "$*" >&2
}

# Exits with FAILURE_STATUS, which a script sets if 1 already means something.
die() {
  say "$@"
  exit "${FAILURE_STATUS:-1}"
}

# Runs COMMAND and says how long it took, also in the file that CAPFENCE_TIMES names, if it is set.
timed() { # NAME COMMAND...
  local start=$SECONDS status=0
  "${@:2}" || status=$?
  say "$1 took $((SECONDS - start)) s"
  printf '%5d s  %s\n' $((SECONDS - start)) "$1" >>"${CAPFENCE_TIMES:-/dev/null}"
  return "$status"
}
