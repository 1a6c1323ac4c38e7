# shellcheck shell=bash
# What the demo runs on: daemons, a service and agents, all its own, and the
# means to show a command and check its outcome. Source common.sh first.

readonly PATIENCE=180 # Seconds. An emulated guest on a busy machine is slow.
readonly ETCD_URL=http://127.0.0.1:2379 ETCD_PEER_URL=http://127.0.0.1:2380

work='' service='' etcd=''
declare -A pins_of=() daemon_pid=() # By host.
fleet_flags=()                      # With none, there is one host, and it stands alone.
host='' pins='' prompt='$' daemon_line=() # Of the host that commands go to.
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
  printf '\n  %s%s %s%s\n' "$bold" "$prompt" "$1" "$plain"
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

turn_to() { # HOST
  host=$1 pins=${pins_of[$1]}
  export CAPFENCE_RUN_DIR=$work/$host/run
  daemon_line=(capfenced --state-dir "$work/$host/state" --run-dir "$CAPFENCE_RUN_DIR"
    --log-dir "$work/$host/log" --pin-dir "$pins" --max-sandboxes 8)
  if ((${#fleet_flags[@]} > 0)); then
    prompt=$host\$
    daemon_line+=("${fleet_flags[@]}" --host-name "$host")
  fi
}

# Asking more often would take the CPU from a daemon that is loading its hooks.
daemon_has_settled() {
  sleep 0.5
  ! kill -0 "${daemon_pid[$host]}" || capfence status
} &>/dev/null

# In a session of its own, so that after Ctrl-C it is there to destroy the sandboxes.
start_daemon() {
  setsid "${daemon_line[@]}" &>>"$work/$host/daemon.log" &
  daemon_pid[$host]=$!
  await capfenced daemon_has_settled
  capfence status &>/dev/null
}

add_host() { # HOST
  mkdir "$work/$1"
  pins_of[$1]=$(mktemp -d /sys/fs/bpf/capfence-demo-XXXXXX)
  turn_to "$1"
  start_daemon || die "capfenced did not start: $(<"$work/$host/daemon.log")"
}

etcd_has_settled() {
  ! kill -0 "$etcd" || etcdctl --endpoints "$ETCD_URL" endpoint health
} &>/dev/null

# In a session of its own, as the daemons are, since they need it to the end.
start_etcd() {
  setsid etcd --name demo --data-dir "$work/etcd" --initial-cluster "demo=$ETCD_PEER_URL" \
    --listen-client-urls "$ETCD_URL" --advertise-client-urls "$ETCD_URL" \
    --listen-peer-urls "$ETCD_PEER_URL" --initial-advertise-peer-urls "$ETCD_PEER_URL" &>"$work/etcd.log" &
  etcd=$!
  await etcd etcd_has_settled
  kill -0 "$etcd" 2>/dev/null || die "etcd did not start: $(<"$work/etcd.log")"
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
  printf '\n  %s%s %s &%s\n' "$bold" "$prompt" "${line[*]}" "$plain"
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

is_recorded() { # SANDBOX REASON CAPABILITY
  [[ $(capfence audit --sandbox "$1" | grep -F " reason=$2") == *" capability=$3"* ]]
}

# Shows a sandbox's latest denial, which must be EACCES and name CAPABILITY.
show_denial() { # SANDBOX REASON CAPABILITY
  await "the audit record" is_recorded "$@"
  show "capfence audit --sandbox $1 | grep ' denied ' | tail -n 1"
  expect " pid=${agent_pid[$1]} " ' errno=EACCES' " reason=$2" " capability=$3"
}

has_connections() { # ADDRESS COUNT
  (($(grep -cx "accepted on $1" "$work/service.log") >= $2))
}

# A connect returns before the service has accepted it.
expect_connections() { # ADDRESS COUNT
  await "the service to accept" has_connections "$@"
  [[ $(grep -cx "accepted on $1" "$work/service.log") == "$2" ]] ||
    die "the service on $1 should have seen $2 connections"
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
    stop KILL "${daemon_pid[$host]}"
    start_daemon
  fi
  capfence sandbox destroy --group default &>/dev/null
  stop TERM "${daemon_pid[$host]}"
  "${daemon_line[@]}" --unload &>>"$work/$host/daemon.log"
}

remove_host() { # HOST
  turn_to "$1"
  if [[ -n ${daemon_pid[$host]-} && -e $pins/cf_config ]]; then
    unload
  elif [[ -n ${daemon_pid[$host]-} ]]; then
    stop KILL "${daemon_pid[$host]}"
  fi
  if [[ -d $pins ]] && ! rmdir "$pins"; then
    say "could not unload the hooks; remove $pins. The daemon said: $(<"$work/$host/daemon.log")"
    return 1
  fi
}

strike_stage() {
  local status=$? name
  set +e
  trap '' HUP INT TERM PIPE
  stop KILL "${agent_pid[@]}" ${service:+"$service"}
  for name in "${!pins_of[@]}"; do remove_host "$name" || status=1; done
  stop KILL ${etcd:+"$etcd"}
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
  ip link set lo up
}
