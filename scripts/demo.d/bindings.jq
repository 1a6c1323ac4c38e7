# The bindings in use, from bpftool's dump of cf_bindings. Epoch 0 is a free entry, or the daemon's
# own probe. Class 3 is CF_NET_CONNECT.
.[].value
| select(.epoch != 0)
| {sandbox_id, epoch, from, suspended, "net:connect": (.classes[3] | {ceiling, stale})}
