// The replies. docs/reference/api.md says what each field means.
#pragma once

#include <capfence/v1/object.h>

namespace capfence::v1 {

struct Capability : Object {
  std::string id() const { return Text("id"); }
  // None if the operator minted it.
  std::optional<std::string> parent() const { return OptionalText("parent"); }
  // The host that it or an ancestor came from, if that is another.
  std::optional<std::string> origin() const { return OptionalText("origin"); }
  // Where it now is, after a delegation to another host.
  std::optional<std::string> host() const { return OptionalText("host"); }
  std::string holder() const { return Text("holder"); }
  std::uint64_t holder_id() const { return Number("holder_id"); }
  std::string holder_mode() const { return Text("holder_mode"); }  // "enforce" or "learn".
  std::string class_name() const { return Text("class"); }
  Strings scopes() const { return Texts("scopes"); }
  Strings except() const { return Texts("except"); }
  bool base() const { return Flag("base"); }          // Whether it came from the base profile.
  Strings usable() const { return Texts("usable"); }  // The part that the epoch allows.
  Strings usable_except() const { return Texts("usable_except"); }
  std::uint64_t epoch() const { return Number("epoch"); }
  // None if it is dead, stale or not allowed.
  std::optional<std::string> token() const { return OptionalText("token"); }
  std::string state() const { return Text("state"); }  // "live", or why its use is denied.
  std::optional<std::string> expires() const { return OptionalText("expires"); }
  bool delegable() const { return Flag("delegable"); }
  std::uint64_t depth() const { return Number("depth"); }
  std::uint64_t created_at() const { return Number("created_at"); }  // A fence value.
  // Not in listings or from GetCapability.
  std::optional<std::uint64_t> fence() const { return OptionalNumber("fence"); }
};

struct CapabilityList : Object {
  std::vector<Capability> capabilities() const { return List<Capability>("capabilities"); }
};

struct PausedProcess : Object {
  std::uint64_t pid() const { return Number("pid"); }
  std::string sandbox() const { return Text("sandbox"); }
};

// How far a change has reached.
struct Spread : Object {
  // Those of this host that could otherwise still write through a mapped file.
  std::vector<PausedProcess> paused() const { return List<PausedProcess>("paused"); }
  Strings hosts() const { return Texts("hosts"); }  // In a fleet: those that have committed it.
  // Those that have lost their leases. Each commits it before it gets a new one.
  Strings lapsed() const { return Texts("lapsed"); }
};

struct Revocation : Spread {
  std::string id() const { return Text("id"); }
  std::uint64_t revoked() const { return Number("revoked"); }  // A count, with descendants.
  std::uint64_t fence() const { return Number("fence"); }
};

struct Sandbox : Object {
  std::uint64_t id() const { return Number("id"); }
  std::string name() const { return Text("name"); }
  // None if the operator made it.
  std::optional<std::string> parent() const { return OptionalText("parent"); }
  std::string group() const { return Text("group"); }
  std::uint64_t epoch() const { return Number("epoch"); }
  std::string state() const { return Text("state"); }  // "active" or "suspended".
  std::string mode() const { return Text("mode"); }    // "enforce", "learn" or "pending".
  Strings stale() const { return Texts("stale"); }  // The classes that are stale under its epoch.
  std::optional<std::string> scratch() const { return OptionalText("scratch"); }
  bool private_net() const { return Flag("private_net"); }
  std::optional<std::uint64_t> vsock_cid() const { return OptionalNumber("vsock_cid"); }
  std::optional<std::string> vsock_path() const { return OptionalText("vsock_path"); }
  std::uint64_t tasks() const { return Number("tasks"); }
  std::optional<std::uint64_t> max_tasks() const { return OptionalNumber("max_tasks"); }
  std::optional<std::uint64_t> max_memory_bytes() const {
    return OptionalNumber("max_memory_bytes");
  }
  std::optional<std::uint64_t> max_millicpus() const { return OptionalNumber("max_millicpus"); }
  std::uint64_t denials() const { return Number("denials"); }
  std::uint64_t lost_records() const { return Number("lost_records"); }
  std::uint64_t lost_observations() const { return Number("lost_observations"); }
  // Not in listings.
  std::vector<Capability> capabilities() const { return List<Capability>("capabilities"); }
  // From GetSandbox.
  std::optional<std::uint64_t> filter_epoch() const { return OptionalNumber("filter_epoch"); }
  std::uint64_t unenforced_tasks() const { return Number("unenforced_tasks"); }
  // From BindVsock.
  std::optional<std::uint64_t> vsock_port() const { return OptionalNumber("vsock_port"); }
  // From CreateSandbox and BindVsock.
  std::optional<std::uint64_t> fence() const { return OptionalNumber("fence"); }
};

struct SandboxList : Object {
  std::vector<Sandbox> sandboxes() const { return List<Sandbox>("sandboxes"); }
};

// Of an action on sandboxes.
struct Outcome : Spread {
  Strings sandboxes() const { return Texts("sandboxes"); }
  std::uint64_t revoked() const { return Number("revoked"); }  // A count of capabilities.
  std::optional<std::uint64_t> epoch() const { return OptionalNumber("epoch"); }  // From Rebind.
  std::uint64_t fence() const { return Number("fence"); }
};

struct Verdict : Object {
  bool allowed() const { return Flag("allowed"); }
  std::string sandbox() const { return Text("sandbox"); }
  std::string class_name() const { return Text("class"); }
  std::optional<std::string> object() const { return OptionalText("object"); }
  std::optional<std::string> errno_name() const { return OptionalText("errno"); }
  std::optional<std::string> reason() const { return OptionalText("reason"); }
  std::optional<std::string> capability() const { return OptionalText("capability"); }
  bool grantable() const { return Flag("grantable"); }
  std::uint64_t epoch() const { return Number("epoch"); }
  std::uint64_t fence() const { return Number("fence"); }
};

struct Denial : Object {
  std::string sandbox() const { return Text("sandbox"); }
  std::uint64_t sandbox_id() const { return Number("sandbox_id"); }
  std::string mode() const { return Text("mode"); }
  std::string class_name() const { return Text("class"); }
  std::string object() const { return Text("object"); }
  std::string errno_name() const { return Text("errno"); }
  std::string reason() const { return Text("reason"); }
  std::optional<std::string> capability() const { return OptionalText("capability"); }
  std::uint64_t pid() const { return Number("pid"); }
  std::string comm() const { return Text("comm"); }
  std::uint64_t count() const { return Number("count"); }
  std::string time() const { return Text("time"); }
  std::string explanation() const { return Text("explanation"); }
  bool retry() const { return Flag("retry"); }
  // What would mend it.
  std::optional<std::string> command() const { return OptionalText("command"); }
  // "operator" or "parent".
  std::optional<std::string> run_by() const { return OptionalText("run_by"); }
  // What to add to a new `run` of the same command.
  std::optional<std::string> flags() const { return OptionalText("flags"); }
};

struct DenialList : Object {
  std::vector<Denial> denials() const { return List<Denial>("denials"); }
  bool audit_stuck() const { return Flag("audit_stuck"); }
};

struct Epoch : Object {
  std::uint64_t epoch() const { return Number("epoch"); }
  std::string published_at() const { return Text("published_at"); }
  bool latest() const { return Flag("latest"); }
  std::uint64_t sandboxes() const { return Number("sandboxes"); }  // A count.
  std::string text() const { return Text("text"); }                // Not in listings.
};

struct EpochList : Object {
  std::vector<Epoch> epochs() const { return List<Epoch>("epochs"); }
};

struct Published : Spread {
  std::uint64_t epoch() const { return Number("epoch"); }
  std::uint64_t moved() const { return Number("moved"); }  // A count of sandboxes.
  std::uint64_t fence() const { return Number("fence"); }
};

struct Rule : Object {
  bool allowed() const { return Flag("allowed"); }
  Strings allow() const { return Texts("allow"); }
  Strings deny() const { return Texts("deny"); }
  Strings prerequisites() const { return Texts("requires"); }
};

// What `scopes` cover and `except` do not.
struct Part : Object {
  Strings scopes() const { return Texts("scopes"); }
  Strings except() const { return Texts("except"); }
  bool cut() const { return Flag("cut"); }  // Whether either list is incomplete.
};

struct ClassChange : Object {
  // "*" for the groups that neither policy names.
  std::string group() const { return Text("group"); }
  std::string class_name() const { return Text("class"); }
  bool narrows() const { return Flag("narrows"); }
  bool widens() const { return Flag("widens"); }
  std::uint64_t sandboxes() const { return Number("sandboxes"); }  // How many live in the group.
  Rule before() const { return {Child("before")}; }
  Rule after() const { return {Child("after")}; }
  std::vector<Part> loses() const { return List<Part>("loses"); }
};

// What applying a policy would take from one capability.
struct Loss : Object {
  std::string capability() const { return Text("capability"); }
  std::string holder() const { return Text("holder"); }
  std::string group() const { return Text("group"); }
  std::string class_name() const { return Text("class"); }
  bool base() const { return Flag("base"); }
  // "out_of_policy" or "prerequisite_missing".
  std::string reason() const { return Text("reason"); }
  Strings missing() const { return Texts("missing"); }  // The classes that it would need.
  bool whole() const { return Flag("whole"); }          // Whether nothing stays usable.
  std::vector<Part> loses() const { return List<Part>("loses"); }
};

struct Diff : Object {
  std::uint64_t epoch() const { return Number("epoch"); }
  std::vector<ClassChange> classes() const { return List<ClassChange>("classes"); }
  Strings syscalls_added() const { return Texts("syscalls_added"); }
  Strings syscalls_removed() const { return Texts("syscalls_removed"); }
  Strings profiles_changed() const { return Texts("profiles_changed"); }
  Strings stale_sandboxes() const { return Texts("stale_sandboxes"); }
  std::vector<Loss> losses() const { return List<Loss>("losses"); }
  bool losses_cut() const { return Flag("losses_cut"); }  // The two counts are complete even so.
  std::uint64_t losing_capabilities() const { return Number("losing_capabilities"); }
  std::uint64_t losing_sandboxes() const { return Number("losing_sandboxes"); }
};

struct Key : Object {
  std::uint64_t key() const { return Number("key"); }
  bool signs() const { return Flag("signs"); }
};

struct KeyList : Object {
  std::vector<Key> keys() const { return List<Key>("keys"); }
};

struct KeyChange : Object {
  std::uint64_t key() const { return Number("key"); }
  std::uint64_t fence() const { return Number("fence"); }
};

// The other fields depend on the event.
struct AuditRecord : Object {
  std::uint64_t seq() const { return Number("seq"); }
  std::string time() const { return Text("time"); }
  std::string event() const { return Text("event"); }
  std::uint64_t fence() const { return Number("fence"); }
};

struct AuditPage : Object {
  std::vector<AuditRecord> records() const { return List<AuditRecord>("records"); }
  std::uint64_t next() const { return Number("next"); }  // The After of the next page.
  bool more() const { return Flag("more"); }
  // The seq and the hash of the log's last record.
  std::uint64_t last() const { return Number("last"); }
  std::string head() const { return Text("head"); }
};

struct Status : Object {
  std::string version() const { return Text("version"); }
  std::uint64_t epoch() const { return Number("epoch"); }
  std::uint64_t fence() const { return Number("fence"); }
  Object limits() const { return Child("limits"); }
  // The caller, on agent.sock, which gives none of the rest.
  std::optional<std::string> sandbox() const { return OptionalText("sandbox"); }
  std::string kernel() const { return Text("kernel"); }
  bool enforcing() const {
    return Flag("enforcing");
  }  // Whether the hooks have just denied a probe.
  std::uint64_t sandboxes() const { return Number("sandboxes"); }
  std::uint64_t capabilities() const { return Number("capabilities"); }
  std::uint64_t scopes() const { return Number("scopes"); }
  std::uint64_t tasks() const { return Number("tasks"); }
  std::uint64_t lost_records() const { return Number("lost_records"); }
  bool path_caches() const { return Flag("path_caches"); }
  std::string pin_dir() const { return Text("pin_dir"); }
  std::string audit_log() const { return Text("audit_log"); }
  std::uint64_t audit_seq() const { return Number("audit_seq"); }
  bool audit_stuck() const { return Flag("audit_stuck"); }
};

struct Host : Object {
  std::string name() const { return Text("name"); }
  std::string lease() const { return Text("lease"); }  // "held", "lapsed" or "unknown".
  // As it last reported them.
  std::optional<std::uint64_t> epoch() const { return OptionalNumber("epoch"); }
  std::optional<std::uint64_t> position() const { return OptionalNumber("position"); }
  std::optional<std::string> problem() const { return OptionalText("problem"); }
};

struct Fleet : Object {
  std::string host() const { return Text("host"); }
  std::string lease() const { return Text("lease"); }  // "held" or "lapsed".
  std::uint64_t lease_left_ms() const { return Number("lease_left_ms"); }
  std::uint64_t epoch() const { return Number("epoch"); }
  std::uint64_t position() const { return Number("position"); }
  std::uint64_t delegations() const { return Number("delegations"); }
  std::optional<std::string> problem() const { return OptionalText("problem"); }
  std::uint64_t unconfirmed() const { return Number("unconfirmed"); }
  std::string etcd() const { return Text("etcd"); }
  Strings waiting_for() const { return Texts("waiting_for"); }
  std::vector<Host> hosts() const { return List<Host>("hosts"); }
};

struct HostRemoval : Object {
  std::string host() const { return Text("host"); }
  std::uint64_t position() const { return Number("position"); }
};

}  // namespace capfence::v1
