# shellcheck shell=bash
# What the demo runs on: a daemon, a service and agents, all its own, and the
# means to show a command and check its outcome. Source common.sh first.

readonly PATIENCE=60 # Seconds. An emulated guest on a busy machine is slow.

work='' pins='' daemon='' service='' daemon_line=()
output='' # Of the last command shown.
declare -A agent_pid=() agent_in=() agent_out=()

bold='' plain=''
if [[ ${DEMO_BOLD-} == 1 ]]; then
  bold=$'\e[1m' plain=$'\e[0m'
fi

scene() { # TITLE
  printf '\n%s== %s ==%s\n' "$bold" "$1" "$plain"
}

narrate() { # WORD...
  echo
  fmt -w 88 <<<"$*"
}

indent() { # TEXT
  # shellcheck disable=SC2001 # An expansion cannot match at the start of each line.
  [[ -z $1 ]] || sed 's/^./    &/' <<<"$1"
}

# Prints a command line and runs that very text.
show() { # COMMAND_LINE [EXPECTED_STATUS]
  local status=0
  printf '\n  %s$ %s%s\n' "$bold" "$1" "$plain"
  output=$(eval "$1" 2>&1) || status=$?
  indent "$output"
  ((status == ${2:-0})) || die "that should have exited with ${2:-0}, not $status"
}

expect() { # REGEX...
  local pattern
  for pattern; do
    grep -qE -- "$pattern" <<<"$output" || die "that should have printed: $pattern"
  done
}

refused() { # CODE COMMAND_LINE
  show "$2" 1
  expect "^capfence: $1: "
}

# Prints the value of a "NAME  VALUE" line of the last output.
field() { # NAME
  awk -v name="$1" '$1 == name { print $2 }' <<<"$output"
}

await() { # WHAT COMMAND...
  local what=$1 deadline=$((SECONDS + PATIENCE))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || die "gave up waiting for $what"
    sleep 0.1
  done
}

daemon_has_settled() {
  ! kill -0 "$daemon" || capfence status
} &>/dev/null

# In a session of its own, so that after Ctrl-C it is there to destroy the sandboxes.
start_daemon() {
  setsid "${daemon_line[@]}" &>>"$work/daemon.log" &
  daemon=$!
  await capfenced daemon_has_settled
  capfence status &>/dev/null
}

start_service() { # ADDRESS...
  demo-actor serve "$@" &>"$work/service.log" &
  service=$!
  await "the service" grep -qs listening "$work/service.log"
}

hear() { # SANDBOX
  read -r -t "$PATIENCE" -u "${agent_out[$1]}" output || die "the agent in $1 does not answer"
  indent "$output"
}

# The agent stays alive, in the sandbox, and does what `tell` says.
start_agent() { # SANDBOX
  local line=(capfence exec "$1" -- demo-actor agent) in out
  printf '\n  %s$ %s &%s\n' "$bold" "${line[*]}" "$plain"
  mkfifo "$work/$1.in" "$work/$1.out"
  "${line[@]}" <"$work/$1.in" &>"$work/$1.out" &
  agent_pid[$1]=$!
  exec {in}>"$work/$1.in" {out}<"$work/$1.out"
  agent_in[$1]=$in agent_out[$1]=$out
  hear "$1"
  expect "^pid ${agent_pid[$1]}: ready"
}

tell() { # SANDBOX ORDER EXPECTED_ANSWER
  printf '\n  %s%s> %s%s\n' "$bold" "$1" "$2" "$plain"
  echo "$2" >&"${agent_in[$1]}"
  hear "$1"
  expect "^pid ${agent_pid[$1]}: $3"
}

# Ends those of the processes that are still our children.
stop() { # SIGNAL PID...
  local signal=$1 pid
  shift
  for pid; do
    if jobs -pr | grep -qx "$pid"; then kill "-$signal" "$pid"; fi
    wait "$pid"
  done
} 2>/dev/null

# The pins can go only once no sandbox lives, and that takes a daemon.
unload() {
  if ! capfence status &>/dev/null; then
    stop KILL "$daemon"
    start_daemon
  fi
  capfence sandbox destroy --group default &>/dev/null
  stop TERM "$daemon"
  "${daemon_line[@]}" --unload &>>"$work/daemon.log"
}

strike_stage() {
  local status=$?
  set +e
  trap '' HUP INT TERM PIPE
  stop KILL "${agent_pid[@]}" ${service:+"$service"}
  if [[ -n $daemon && -e $pins/cf_config ]]; then
    unload
  elif [[ -n $daemon ]]; then
    stop KILL "$daemon"
  fi
  if [[ -d $pins ]] && ! rmdir "$pins"; then
    say "could not unload the hooks; remove $pins. The daemon said: $(<"$work/daemon.log")"
    status=1
  fi
  rm -rf "$work"
  exit "$status"
}

set_stage() {
  trap strike_stage EXIT
  trap 'exit 129' HUP
  trap 'exit 130' INT
  trap 'exit 141' PIPE
  trap 'exit 143' TERM
  work=$(mktemp -d /tmp/capfence-demo-XXXXXX)
  pins=$(mktemp -d /sys/fs/bpf/capfence-demo-XXXXXX)
  export CAPFENCE_RUN_DIR=$work/run
  daemon_line=(capfenced --state-dir "$work/state" --run-dir "$work/run" --log-dir "$work/log"
    --pin-dir "$pins" --max-sandboxes 8)
  ip link set lo up
  start_daemon || die "capfenced did not start: $(<"$work/daemon.log")"
}
