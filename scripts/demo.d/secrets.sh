# shellcheck shell=bash
# The scenes of `play` in which an agent uses a secret. Source stage.sh first.
# shellcheck disable=SC2016,SC2034,SC2154

readonly API=api.example.test API_ADDRESS=127.1.0.5
key=sk-demo-Zq81mXw4Rb7TkV2nLp09YdC3 placeholder=''

# The daemon must start after this, so that it trusts the API. The name is only in our namespace.
prepare_api() {
  output=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj "/CN=$API" \
    -addext "subjectAltName=DNS:$API" -keyout "$work/api.key" -out "$work/api.crt" 2>&1) ||
    die "cannot make the API's certificate: $output"
  export SSL_CERT_FILE=$work/api.crt
  echo "$key" >"$work/key.txt"
  printf '127.0.0.1 localhost\n%s %s\n' "$API_ADDRESS" "$API" | install -m 644 /dev/stdin "$work/hosts"
  mount --bind "$work/hosts" /etc/hosts
}

start_api() {
  python3 -IS api.py "$work" "$API_ADDRESS" &>"$work/api.log" &
  service=$!
  await "the API" grep -qs listening "$work/api.log"
}

# Runs a line in the agent's own shell.
as_agent() { # COMMAND_LINE
  show "capfence exec agent -- sh -c '$1'"
  [[ $output != *"$key"* ]] || die "the agent has printed the key"
}

secret() {
  scene "9. A key that an agent can use, and can't print"
  narrate "Those sandboxes are gone. A model's API is at https://$API, and wants the key $key."
  show 'capfence policy apply secrets.toml --force'
  show "capfence secret add model --host $API --env API_KEY <\$work/key.txt"
  show 'capfence sandbox create agent --ro "$(command -v capfence)" --secret model | head -n 1'
  as_agent 'echo $API_KEY'
  expect '^sk-demo-capfence'
  placeholder=$output
  narrate 'That is a placeholder. The API gets the real key, and when it echoes that, the agent' \
    'gets the placeholder again.'
  as_agent "curl -sS -H \"x-api-key: \$API_KEY\" https://$API"
  expect "^accepted the key $placeholder\$"
  narrate 'Outside the sandbox, the placeholder is worth nothing.'
  show "curl -sS --noproxy $API --cacert \$work/api.crt -H 'x-api-key: $placeholder' https://$API"
  expect '^refused '
}

lending() {
  local use line
  scene '10. The agent lends it to a sub-agent, and loses it in mid-stream'
  as_agent 'capfence sandbox create helper --secret model --ttl 10m | head -n 1'
  show "capfence cap tree | grep secret:use"
  expect ' agent/helper '
  use=$(grep -om 1 'cap_[0-9a-f]*' <<<"$output")
  line="capfence exec agent/helper -- sh -c 'curl -sSN -H \"x-api-key: \$API_KEY\" https://$API/stream'"
  printf '\n  %s$ %s >$work/stream &%s\n' "$bold" "$line" "$plain"
  eval "exec $line" &>"$work/stream" &
  agent_pid[helper]=$!
  await "the stream" grep -qs 'word 3' "$work/stream"
  narrate "One commit takes the secret from both, while the helper's reply is still coming."
  show "capfence cap revoke $use"
  expect '^Revoked 2 '
  ! wait "${agent_pid[helper]}" || die "the stream should have been cut"
  show 'cat $work/stream'
  expect '^word 3$' '^curl: '
  show "capfence audit --sandbox agent/helper | grep ' denied .*secret:use'"
  expect ' object=model ' ' errno=EACCES' ' reason=revoked'
  as_agent "curl -sS -H \"x-api-key: $placeholder\" https://$API"
  expect '"reason":"revoked","errno":"EACCES"'
}
