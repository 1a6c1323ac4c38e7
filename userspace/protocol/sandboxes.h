// Sandboxes: making, showing and stopping them.
#pragma once

#include "protocol/capabilities.h"

namespace capfence::protocol {

struct Tap {
  std::string device;
  std::optional<std::string> netns;
  Strings addresses;
  std::optional<std::string> mac;
};
CF_DESCRIBE(Tap, (), (device, netns, addresses, mac),
            {"netns", "The file of its network namespace. Null for the daemon's."},
            {"addresses", "The guest's. With none, those that the host routes to the device."},
            {"mac", "The guest's. Null for any."})

struct Sandbox {
  uint64_t id = 0;
  std::string name;
  std::optional<std::string> parent;
  std::string mode, group;
  uint64_t epoch = 0;
  std::string state;
  Strings stale;
  std::optional<std::string> scratch;
  bool private_net = false;
  std::optional<uint64_t> vsock_cid;
  std::optional<std::string> vsock_path;
  std::optional<uint64_t> max_tasks, max_memory_bytes, max_millicpus;
  uint64_t tasks = 0, denials = 0, lost_records = 0, lost_observations = 0;
  std::optional<uint64_t> owner;
  bool nested = false;
  std::optional<std::string> home;
  std::vector<Tap> taps;
};
CF_DESCRIBE(Sandbox, (),
            (id, name, parent, mode, group, epoch, state, stale, scratch, private_net, vsock_cid,
             vsock_path, max_tasks, max_memory_bytes, max_millicpus, tasks, denials, lost_records,
             lost_observations, owner, nested, home, taps),
            {"id", "Never used again."},
            {"name", "A child is named parent/child. A user's is named NAME@USER."},
            {"owner", "A uid. Null for the operator."}, {"parent", "Null if no sandbox made it."},
            {"mode", "", kModeName}, {"state", "", {"active suspended"}},
            {"stale", "The classes that are stale under its epoch.", kClassName},
            {"scratch", "The folder that holds its home and tmp."}, {"tasks", "Its threads."},
            {"lost_records", "Denials that have no record."},
            {"lost_observations", "Uses that a learning sandbox could not record."})

struct SandboxQuery {
  std::optional<std::string> group;
};
CF_DESCRIBE(SandboxQuery, (), (group))

struct SandboxList {
  std::vector<Sandbox> sandboxes;
};
CF_DESCRIBE(SandboxList, (), (sandboxes))

inline constexpr Values kTaskQuotas{.least = 1, .most = uint64_t{1} << 22};
inline constexpr Values kMemoryQuotas{.least = uint64_t{1} << 20, .most = uint64_t{1} << 52};
inline constexpr Values kCpuQuotas{.least = 10, .most = 10'000'000};

// The daemon reads no files for a user. So a user's client searches the trees that it grants.
struct TreeSearch {
  bool searched = false;
  Strings protected_paths, unsearched_trees;
};
CF_DESCRIBE(TreeSearch, (), (searched, protected_paths, unsearched_trees),
            {"searched",
             "The caller has searched the trees that may be written for what would run outside. A "
             "user must."},
            {"protected_paths", "What it found, which stays read-only."},
            {"unsearched_trees", "Those that were too large, and are protected by names."})

struct Grants : Terms, TreeSearch {
  Strings profiles, grants, optional_grants, read_only, read_write, secrets, exact_paths;
};
CF_DESCRIBE(Grants, (Terms, TreeSearch),
            (profiles, grants, optional_grants, read_only, read_write, secrets, exact_paths),
            {"exact_paths", "Those of the paths in which no symlink is to be followed."},
            {"grants", "Each CLASS=SCOPE."},
            {"optional_grants",
             "The same, but no error if the epoch or the parent can't give them."},
            {"read_only", "Absolute paths to read and execute."},
            {"read_write", "The same, and write, but for read_only and what would run outside."},
            {"secrets",
             "Names. Each gives secret:use, and net:connect to its hosts that have no net:http."})

struct CreateRequest : Grants {
  std::optional<std::string> name, group, home;
  std::optional<uint64_t> epoch, network_of;
  bool base = true;
  bool scratch = false, learn = false, private_net = false, nested = false,
       ends_with_caller = false;
  std::optional<uint64_t> max_tasks, max_memory_bytes, max_millicpus;
};
CF_DESCRIBE(CreateRequest, (Grants),
            (name, group, epoch, base, scratch, home, learn, private_net, network_of, nested,
             ends_with_caller, max_tasks, max_memory_bytes, max_millicpus),
            {"name", "The default is one that the daemon makes up."},
            {"group", "The default is `default`, or for a child its parent's."},
            {"epoch", "The default is the latest, or for a child its parent's."},
            {"home", "The HOME of its commands. It takes scratch, and grants nothing."},
            {"network_of",
             "For a user's private_net: a process in a network namespace that the user has made."},
            {"nested", "Let its tasks make namespaces."},
            {"scratch", "Give it a HOME and a TMPDIR that end with it."},
            {"base", "Grant the base profile."},
            {"learn", "Waive capabilities, and record what it uses."},
            {"private_net", "Give it a network namespace of its own. Not for an agent."},
            {"ends_with_caller", "Destroy it when the process that opened the connection exits."},
            {"max_tasks", "Threads. Only on admin.sock.", kTaskQuotas},
            {"max_memory_bytes", "Only on admin.sock.", kMemoryQuotas},
            {"max_millicpus", "1000 is all of one CPU's time. Only on admin.sock.", kCpuQuotas})

struct CreatedSandbox : Sandbox {
  std::vector<Capability> capabilities;
  uint64_t fence = 0;
};
CF_DESCRIBE(CreatedSandbox, (Sandbox), (capabilities, fence), {"capabilities", "Oldest first."},
            {"fence", "", kFenceNumber})

struct ByName {
  std::string name;
};
CF_DESCRIBE(ByName, (), (name), {"name", "The sandbox. A child's / is written %2F."})

struct GrantRequest : ByName, Grants {};
CF_DESCRIBE(GrantRequest, (ByName, Grants), ())

struct Granted {
  std::vector<Capability> capabilities;
  uint64_t fence = 0;
};
CF_DESCRIBE(Granted, (), (capabilities, fence), {"fence", "", kFenceNumber})

struct SandboxDetails : Sandbox {
  std::vector<Capability> capabilities;
  std::optional<uint64_t> filter_epoch;
  uint64_t unenforced_tasks = 0;
};
CF_DESCRIBE(SandboxDetails, (Sandbox), (capabilities, filter_epoch, unenforced_tasks),
            {"capabilities", "Oldest first."},
            {"filter_epoch", "Of the oldest seccomp filter in use."},
            {"unenforced_tasks", "Those of a jailer that have not executed its program."})

struct Selection {
  Strings names;
  std::optional<std::string> group;
};
CF_DESCRIBE(Selection, (), (names, group), {"names", "Either this or group."})

struct Outcome : FleetCommitted {
  Strings sandboxes;
  uint64_t revoked = 0;
};
CF_DESCRIBE(Outcome, (FleetCommitted), (sandboxes, revoked), {"sandboxes", "Their names."},
            {"revoked", "A count of capabilities."})

struct RebindRequest : Selection {
  std::optional<uint64_t> epoch;
  bool keep_filters = false;
};
CF_DESCRIBE(RebindRequest, (Selection), (epoch, keep_filters),
            {"epoch", "The default is the latest."},
            {"keep_filters", "Move sandboxes even if their seccomp filters allow more."})

struct Rebound : Committed {
  Strings sandboxes;
  uint64_t epoch = 0;
};
CF_DESCRIBE(Rebound, (Committed), (sandboxes, epoch))

struct VsockRequest : ByName {
  std::optional<uint64_t> cid;
  std::optional<std::string> path;
  std::optional<uint64_t> uid, gid;
};
CF_DESCRIBE(VsockRequest, (ByName), (cid, path, uid, gid),
            {"cid", "The guest's, with vhost-vsock.", {.least = 3}},
            {"path", "Or the VMM's uds_path."}, {"uid", "Whom the guest uses host files as."},
            {"gid", "Both are required with cid or path."})

struct VsockBinding : Sandbox {
  uint64_t vsock_port = 0;
  uint64_t fence = 0;
};
CF_DESCRIBE(VsockBinding, (Sandbox), (vsock_port, fence),
            {"vsock_port", "Where the guest finds this API."}, {"fence", "", kFenceNumber})

struct TapRequest : ByName {
  std::optional<std::string> device, netns, mac;
  Strings addresses;
  bool unbind = false;
};
CF_DESCRIBE(TapRequest, (ByName), (device, netns, addresses, mac, unbind),
            {"device", "Its name. Required, except to unbind all."},
            {"netns", "The file of its network namespace. The default is the daemon's."},
            {"addresses",
             "The guest's, as addresses or networks. The default is those that the host routes to "
             "the device."},
            {"mac", "The guest's. On a bridge, this and addresses are required."},
            {"unbind", "End the binding."})

struct TapBinding : Sandbox {
  uint64_t fence = 0;
};
CF_DESCRIBE(TapBinding, (Sandbox), (fence), {"fence", "", kFenceNumber})

struct CheckRequest : ByName {
  std::string cls;
  std::optional<std::string> object;
};
CF_DESCRIBE(CheckRequest, (ByName), (cls, object), {"class", "", kClassName},
            {"object", "Required except for net:raw."})

struct Verdict {
  bool allowed = false;
  std::string sandbox, cls;
  std::optional<std::string> object, errno_name, reason, capability;
  bool grantable = false;
  uint64_t epoch = 0, fence = 0;
};
CF_DESCRIBE(Verdict, (),
            (allowed, sandbox, cls, object, errno_name, reason, capability, grantable, epoch,
             fence),
            {"class", "", kClassName}, {"object", "With symlinks resolved."},
            {"errno", "", {"EACCES EPERM"}},
            {"capability", "One that allows it, or that comes closest to.", kCapabilityId},
            {"grantable", "Whether it is denied and a grant could change that."},
            {"fence", "", kFenceNumber})

inline constexpr Operation<SandboxQuery, SandboxList> kListSandboxes{
    "GET", "/v1/sandboxes", "listSandboxes", "List the sandboxes"};
inline constexpr Operation<CreateRequest, CreatedSandbox> kCreateSandbox{
    "POST", "/v1/sandboxes", "createSandbox", "Create a sandbox"};
inline constexpr Operation<ByName, SandboxDetails> kGetSandbox{
    "GET", "/v1/sandboxes/{name}", "getSandbox", "A sandbox and what it holds"};
inline constexpr Operation<ByName, Outcome> kDeleteSandbox{"DELETE", "/v1/sandboxes/{name}",
                                                           "deleteSandbox", "Destroy one sandbox"};
inline constexpr Operation<GrantRequest, Granted> kGrant{
    "POST", "/v1/sandboxes/{name}/grant", "grant",
    "Mint or delegate several capabilities, in one commit"};
inline constexpr Operation<CheckRequest, Verdict> kCheck{"POST", "/v1/sandboxes/{name}/check",
                                                         "check", "What the hooks would answer"};
inline constexpr Operation<VsockRequest, VsockBinding> kBindVsock{
    "POST", "/v1/sandboxes/{name}/vsock", "bindVsock",
    "Let a microVM's guest act as a sandbox, or with neither cid nor path, end that"};
inline constexpr Operation<TapRequest, TapBinding> kBindTap{
    "POST", "/v1/sandboxes/{name}/tap", "bindTap",
    "Have a tap device's packets judged as a sandbox's, or end that"};
inline constexpr Operation<Selection, Outcome> kDestroy{
    "POST", "/v1/actions/destroy", "destroy",
    "Revoke all that sandboxes hold, and kill their tasks"};
inline constexpr Operation<Selection, Outcome> kSuspend{"POST", "/v1/actions/suspend", "suspend",
                                                        "Deny every capability of sandboxes"};
inline constexpr Operation<Selection, Outcome> kResume{"POST", "/v1/actions/resume", "resume",
                                                       "End a suspension"};
inline constexpr Operation<RebindRequest, Rebound> kRebind{"POST", "/v1/actions/rebind", "rebind",
                                                           "Move sandboxes to a later epoch"};

}  // namespace capfence::protocol
