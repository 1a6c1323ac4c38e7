/* All the programs, compiled as one unit so that they share their maps. They are in hooks/, which
 * calls decide/, which uses cache/ and report/, and beneath those path/ and state/.
 */
#include "hooks/addresses.h"
#include "hooks/attributes.h"
#include "hooks/audit_events.h"
#include "hooks/commands.h"
#include "hooks/containers.h"
#include "hooks/descriptors.h"
#include "hooks/entries.h"
#include "hooks/inotify.h"
#include "hooks/inspection.h"
#include "hooks/ioctls.h"
#include "hooks/isolation.h"
#include "hooks/mappings.h"
#include "hooks/namespaces.h"
#include "hooks/open.h"
#include "hooks/pins.h"
#include "hooks/sockets.h"
#include "hooks/tasks.h"
#include "hooks/unix.h"

/* The kernel offers LSM hooks only to programs with a GPL-compatible licence. */
char LICENSE[] SEC("license") = "GPL";
