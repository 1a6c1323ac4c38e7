// The single writer. Every change goes through Commit, in the order that docs/fence.md gives.
// The daemon calls it from its main thread, but for CommitUrgent and Enforce.
#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "controller/denials/feed.h"
#include "controller/host/launch_tracker.h"
#include "controller/host/networks.h"
#include "controller/host/own_addresses.h"
#include "controller/host/process_watcher.h"
#include "controller/host/scratch.h"
#include "controller/host/sweeper.h"
#include "controller/idempotency.h"
#include "controller/journal.h"
#include "controller/reporter.h"
#include "graph/events.h"
#include "graph/imports.h"
#include "graph/rolls.h"
#include "graph/verdict.h"
#include "kernel/callers.h"
#include "kernel/entry.h"
#include "kernel/host_log.h"
#include "kernel/mirror.h"
#include "kernel/pins.h"
#include "kernel/tasks.h"
#include "store/store.h"

namespace capfence {

struct ControllerOptions {
  std::string state_dir;
  std::string pin_dir;
  Limits limits;
  KernelLimits kernel_limits;
  std::string scratch_dir;
  std::vector<std::string> private_folders;  // No sandbox reaches these, whatever it holds.
  std::string network_dir;
  std::string spare_mark;  // Where the store keeps a second copy of its high-water mark.
};

struct PolicyFile {
  std::string name;
  std::string text;
};

struct Launch {
  Ticket ticket;
  std::string filter;
  std::string scratch;
  std::string network;  // The file of the private namespace to join.
};

// What a new sandbox gets besides the grants that it asks for.
struct Extras {
  bool base = true;
  bool scratch = false;
  Owner owner;  // Of the scratch folder.
  bool private_net = false;
  std::vector<Scope> read_only;  // The paths of --ro,
  std::vector<Scope> trees;      // and of --rw.
};

// A connection that the broker is asked to make or to go on with.
struct ConnectQuery {
  std::optional<Scope> destination;  // None if the broker has refused it for one of its limits.
  std::vector<NetScope> addresses;   // Where a host name led.
};

struct ConnectVerdict {
  Verdict verdict;
  std::vector<bool> reachable;  // For each address.
};

struct Prediction {
  Scope object;  // Resolved.
  Verdict verdict;
};

// A revoke, a suspend or a destroy.
struct UrgentRequest {
  Restriction::Kind kind = Restriction::Kind::kRevoke;
  CapabilityId capability = 0;
  Selection selection;
  SandboxId caller = 0;  // 0 for the operator.
  std::optional<IdempotencyRecord> receipt;
  std::function<std::string(const Change&)> render;  // The reply.
};

struct UrgentCommit {
  Change change;
  std::vector<CapabilityId> ended;  // What it revoked, and all that its destroyed sandboxes held.
  std::vector<SandboxId> touched;
  bool has_tasks = false;
};

class Controller {
 public:
  // Attaches the hooks, reconciles the maps with the store, and proves one denial.
  static Result<std::unique_ptr<Controller>> Start(const ControllerOptions& options,
                                                   EventSink& sink);

  // The last step of a start. Call it before they listen.
  Result<> MarkSockets(const std::string& admin_path, const std::string& agent_path);
  Callers callers() const { return {programs_, mirror_.config()}; }
  const Networks& networks() const { return networks_; }

  const Graph& graph() const { return graph_; }
  const Keyring& keys() const { return keys_; }
  const std::string& pin_dir() const { return pins_.dir(); }
  cf_sandbox& CountersOf(const Sandbox& sandbox) const { return mirror_.EntryOf(sandbox.id); }
  bool caches_paths() const { return Observe(mirror_.config().mount_lock) != 0; }
  uint64_t lost_records() const { return Observe(mirror_.config().lost); }
  Result<std::vector<TaggedTask>> Tasks() const {
    return ListTasks(programs_.LinkFd("cf_list_tasks"));
  }
  // Whether a jailer has entered it, and has yet to start what is to be enforced.
  bool AwaitsEnforcement(const Sandbox& sandbox) const;
  Result<> ProveEnforcement() const;
  Result<> PrepareVsock() const { return mirror_.maps().DescribeVsock(); }
  std::vector<MapUse> UseOfMaps() const;
  const RecentDenials& recent() { return feed_.recent(); }

  Result<Prediction> Check(const Sandbox& sandbox, Class cls,
                           const std::optional<std::string>& text) const;

  // An epoch that has no number yet.
  Result<Epoch> ReadPolicy(PolicyFile file) const;

  // Each of these is one commit, or fails and changes nothing.
  Result<Change> PublishPolicy(PolicyFile file, const Publication& request, bool keep_filters);
  Result<Change> Rebind(const Selection& selection, std::optional<EpochNumber> epoch,
                        bool keep_filters);
  Result<Change> Create(NewSandbox request, const Extras& extras);
  Result<Change> Destroy(const Selection& selection, Caller caller);
  Result<Change> SetSuspended(const Selection& selection, bool suspended);
  Result<Change> Mint(std::string_view holder, Class cls, const std::vector<std::string>& scopes,
                      Terms terms);
  Result<Change> Delegate(std::string_view token, std::string_view receiver, Delegation request,
                          Caller caller);
  Result<Change> Revoke(CapabilityId id, Caller caller);
  // `prepare` gets the sandbox as it will be, and can still refuse.
  Result<Change> BindVsock(std::string_view name, const Vsock& vsock,
                           const std::function<Result<>(const Sandbox&)>& prepare);
  Result<Change> RotateKey();
  Result<Change> RetireKey(uint64_t id);

  // Any thread may call these two. The first puts a restriction in force at once. It returns
  // nothing, and changes nothing, if the request has to take its turn, as one that fails does. The
  // second deals with the tasks, and can take a while.
  std::optional<UrgentCommit> CommitUrgent(const UrgentRequest& request);
  void Enforce(UrgentCommit& commit);
  // Takes in such commits. Call it before anything is looked up or planned, and never after that.
  // `receipt_key` is that of the request which is about to be served.
  void CatchUp(std::string_view receipt_key = "");
  Fence recording() const { return recording_; }  // The one that it is at, or 0. For any thread.

  // Has the commit that `action` makes record its receipt, with the reply that `render` gives for
  // the change before it is applied.
  Result<Change> WithIdempotencyRecord(IdempotencyRecord receipt,
                                       const std::function<std::string(const Change&)>& render,
                                       const std::function<Result<Change>()>& action);
  Result<std::optional<IdempotencyRecord>> FindIdempotencyRecord(std::string_view key) {
    return store_.FindIdempotencyRecord(key, BootNow());
  }

  // These change nothing, but may leave a record.
  Result<AuthenticToken> Remint(std::string_view token, std::string_view receiver, Caller caller);
  // With `enforce_at`, it is for a launcher that builds namespaces before it executes that.
  Result<Launch> PrepareLaunch(std::string_view name, int launcher_pid, Caller caller,
                               const std::optional<std::string>& enforce_at);
  ConnectVerdict JudgeConnect(const cf_caller& caller, const ConnectQuery& query);

  // For the fleet, in federation.cc.

  // `gate` sees each planned commit, and can refuse it.
  void SetGate(std::function<Result<>(const Change&)> gate) { gate_ = std::move(gate); }
  // Random. It lasts as long as the maps, and so as long as the sandboxes.
  uint64_t incarnation() const;
  // Vouches for every commit so far. The lease never gets shorter.
  void ExtendLease(BootTime end);
  // What PublishPolicy would say, whatever the epoch's number.
  Result<> TryPolicy(PolicyFile file, Publication request, bool keep_filters);
  // `epoch` has its number, text and date.
  Result<Change> AdoptEpoch(Epoch epoch, bool apply, const std::string& host);
  Result<Change> MarkBound(EpochNumber number);
  Result<Change> Receive(const Import& import);
  Result<Change> RevokeImports(const std::vector<CapabilityId>& imports);
  void Report(std::string event, std::vector<Fact> facts);
  // Either pointer may be null.
  void ReportRefusal(const Error& error, const Sandbox* receiver, const AuthenticToken* token,
                     Caller caller);
  // For a reply that is complete only after its commit, or that has none on this host.
  void KeepIdempotencyRecord(IdempotencyRecord receipt);

  // For the daemon's own helpers, whose launches are not recorded.
  Result<Launch> MakeLaunchPlan(const Sandbox& sandbox);
  // Puts a process under the limits of the sandbox's family, if that has any.
  Result<> ApplyLimits(const Sandbox& sandbox, int pid) const;
  Slot SlotOf(const Sandbox& sandbox) const { return mirror_.SlotOf(sandbox.id); }

  // Housekeeping, for the daemon's loop.
  int denials_fd() const { return feed_.ring().fd(); }
  bool MoveDenials();
  // With `counts`, the log also gets those that are not yet due: see DenialFeed::ReportCounts.
  void CatchUpOnDenials(bool counts = true);
  int floods_fd() const { return host_log_->fd(); }
  void GuardHostLog();
  // Stops what sandboxes are reading from terminals whose launchers have ended.
  void DetachTerminals();
  // `remake` makes the daemon's folders again if they have been removed.
  void SetFolderKeeper(std::function<Result<>()> remake) { remake_folders_ = std::move(remake); }
  void Stop();
  int exits_fd() const { return lifetimes_.fd(); }
  void DestroyEnded();
  void Tidy();  // Several times a second.

 private:
  struct Parts;
  explicit Controller(Parts parts);
  Result<> Resume(const std::vector<Fact>& raised);
  Result<std::vector<Change>> ReplayJournal();

  Result<Change> Commit(Change change, Caller caller = nullptr);
  Result<> MakeRoom(const Change& change, size_t touched);
  Result<Change> RefuseIfEnded(Change made, Caller caller);
  Result<> CheckMove(const Change& change) const;
  Result<Change> CommitMove(Change change, bool keep_filters);
  Result<Change> CommitCreate(NewSandbox& request, const Extras& extras);
  Result<Change> CommitDestroy(const Selected& sandboxes, Caller caller);
  Result<const std::string*> FilterOf(const Epoch& epoch);
  Result<FiltersInUse> ListFilters() const;
  void CleanUpAfter(const Change& destroy);
  void ReportLaunch(const Launches::Launched& launch);

  // In urgent.cc.
  bool HaveTasks(const std::vector<SandboxId>& sandboxes) const;
  Change Replan(Journal::Entry& entry) const;
  Change Absorb(Journal::Entry& entry);
  void PutInForce(Change& change, const std::vector<SandboxId>& touched);
  // For what is in force whether or not it can be stored. The writes keep their order.
  void StoreSoon(std::function<Result<>()> write);
  Result<> StoreWaiting();

  // In housekeeping.cc.
  void Warn(const Result<>& outcome);  // But not of the same thing twice in a row.
  void DropExpiredIdempotencyRecords();
  void Kill(const std::set<SandboxId>& doomed) const;
  void KillDoomed();
  void ReportLaunches();
  void ReportPauses();
  void SweepLosses();
  void TidySlowly();
  Result<> KeepFiles();
  Result<> KeepPins();
  void RemoveScratch(const Sandbox& sandbox);
  void ForgetDeadCapabilities();
  void ForgetEmptySandboxes();
  void Forget(const std::vector<SandboxId>& sandboxes, const std::vector<CapabilityId>& dead);

  Store store_;
  Graph graph_;
  Keyring keys_;
  Pins pins_;
  Programs programs_;
  Mirror mirror_;
  Journal journal_;
  std::atomic<Fence> recording_ = 0;
  Reporter reporter_;
  DenialFeed feed_;
  Lifetimes lifetimes_;
  Cgroups cgroups_;
  Sweeper sweeper_;
  Launches launches_;
  std::unique_ptr<HostLogGuard> host_log_;
  IdempotencyKeys receipt_keys_;
  ScratchFolders scratch_;
  Networks networks_;
  OwnAddresses own_addresses_;
  std::vector<std::string> private_folders_;
  std::string admin_socket_;
  std::string agent_socket_;

  std::map<SyscallSet, std::string> filters_;
  std::set<SandboxId> doomed_;  // Destroyed, and not yet forgotten.
  BootTime next_kill_ = 0;
  BootTime next_receipt_sweep_ = 0;
  std::function<IdempotencyRecord(const Change&)> make_receipt_;
  std::function<Result<>(const Change&)> gate_;
  size_t launches_since_sweep_ = 0;
  std::function<Result<>()> remake_folders_;
  std::deque<std::function<Result<>()>> unstored_;
  std::set<SandboxId> losers_;  // Have lost something with no commit, and are yet to be swept.
  bool held_lease_ = false;
  BootTime next_slow_tidy_ = 0;
  Maps::Drift drift_;
  std::string last_warning_;
  // Forgotten, but still in the store because it could not be written.
  std::vector<SandboxId> leftover_sandboxes_;
  std::vector<CapabilityId> leftover_capabilities_;
};

}  // namespace capfence
