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
