/* The programs that only a host with a bound tap needs. The daemon loads them at the first binding,
 * onto the maps of capfence.bpf.c.
 */
#include "hooks/packets.h"
#include "hooks/tap_guards.h"

char LICENSE[] SEC("license") = "GPL";
