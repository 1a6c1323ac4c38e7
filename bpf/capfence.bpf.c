/* The programs, as one unit so that they share their maps. Each header holds one subject. */
#include "attributes.h"
#include "descriptors.h"
#include "entries.h"
#include "inspection.h"
#include "isolation.h"
#include "refusals.h"
#include "sockets.h"
#include "tasks.h"

/* The kernel offers LSM hooks only to programs with a GPL-compatible licence. */
char LICENSE[] SEC("license") = "GPL";
