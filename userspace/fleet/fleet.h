// A host's part in a fleet: a layer over its controller, on the daemon's one thread. Each change
// calls back once, when the other hosts have done their share. docs/fleet.md is its manual.
#pragma once

#include <list>
#include <memory>

#include "fleet/session.h"

namespace capfence::fleet {

// The hosts that a change concerned.
struct AffectedHosts {
  std::vector<std::string> hosts;   // These have committed it,
  std::vector<std::string> lapsed;  // and these have no lease until they do.
};

struct PublishedEpoch {
  EpochNumber epoch = 0;
  Fence fence = 0;   // On this host,
  size_t moved = 0;  // as is this.
  AffectedHosts affected;
};

struct Receiver {
  std::string host;
  std::string sandbox;
};

struct Reminted {
  CapabilityId capability = 0;
  Sandbox receiver;  // Its name, group and epoch.
  bool has_prerequisites = false;
};

struct Overview {
  struct Host {
    std::string name;
    std::string_view lease;  // "held", "lapsed" or "unknown".
    std::optional<Status> status;
  };
  std::string host;
  std::string etcd;
  std::string problem;
  BootTime lease_left = 0;
  Position position = 0;
  EpochNumber epoch = 0;
  size_t delegations = 0;
  size_t unconfirmed = 0;  // Revoked here, but perhaps still honoured elsewhere.
  uint64_t etcd_failures = 0;
  uint64_t lapses = 0;
  std::vector<std::string> waiting_for;
  std::vector<Host> hosts;
};

// Refuses bad options and a bad key, before the daemon has touched anything.
Result<> CheckOptions(const FleetOptions& options, const std::string& state_dir);

class Fleet {
 public:
  // `wake` has Step called soon.
  static Result<std::unique_ptr<Fleet>> Open(boost::asio::io_context& io,
                                             const FleetOptions& options,
                                             const std::string& state_dir, FleetService& controller,
                                             Describe describe, std::function<void()> wake);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;
  ~Fleet();

  void Step();
  std::chrono::nanoseconds StepInterval() const;  // Until Step is due again.
  bool has_started() const { return session_.has_started(); }
  const std::string& name() const { return options_.host_name; }

  // In hosts.cc.
  Overview Summarize() const;
  void Refresh(const std::function<void()>& done);
  void Remove(const std::string& host, const Done<Position>& done);

  // In rolls.cc. `request` stands for an Idempotency-Key, or is empty.
  void Publish(const PolicyFile& file, const Publication& publication, bool keep_filters,
               const std::string& request, const Done<PublishedEpoch>& done);
  // A commit that has to wait for Bind fails with this.
  static std::optional<EpochNumber> AwaitedBinding(const Error& error);
  void Bind(EpochNumber number, const Done<>& done);

  // In delegations.cc. The first gives the new capability as the API shows it.
  void Delegate(const std::string& token, const Receiver& to, const Delegation& delegation,
                const std::string& request, const Done<std::string>& done);
  void Remint(const std::string& token, const Receiver& to, const Done<Reminted>& done);

  // In revocations.cc. These concern the exports that are, or descend from, any of `ids`.
  bool IsExport(CapabilityId id) const { return ledger().exports.contains(id); }
  bool Concerns(const Ids& ids) const;
  size_t CountLive(const Ids& ids) const;
  Ids EndedHere() const { return applier_.EndedHere(); }
  void Revoke(const Ids& ids, const Done<AffectedHosts>& done);

 private:
  using Plan = Result<std::optional<Body>>;
  struct Wait {
    std::function<Members()> pending;
    Done<> done;
    BootTime deadline = 0;
    BootTime next_scan = 0;
    BootTime interval = 0;
  };
  using Answers = std::map<MemberId, Answer>;
  struct Parts;
  struct RemoteDelegation;

  explicit Fleet(Parts parts);

  const Ledger& ledger() const { return replica_.ledger(); }
  bool HoldsLease() const { return graph_.lease() > BootNow(); }
  Result<> CheckLease() const;
  Result<> CheckCommit(const Change& change);
  void NoteLease();

  // Until `pending` is empty. With `scan_now`, no host is expected to write to the inbox.
  void Await(std::function<Members()> pending, BootTime patience, Done<> done,
             bool scan_now = false);
  void CheckWaits();
  Members Behind(Position position) const;  // The other hosts that may be.
  AffectedHosts SpreadOf(const std::map<MemberId, Position>& needed) const;
  // Appends a question, and gathers what `whom` answer: every other host, if that is 0. Those that
  // have lapsed are left out.
  void Ask(MemberId whom, std::function<Plan()> plan, const Done<Answers>& done);
  void AskOne(MemberId whom, std::function<Plan()> plan, const Done<Answer>& done);

  Result<> CheckBinding(EpochNumber number);
  bool NeedsPoll(const Epoch& epoch, const Publication& publication, bool keep_filters) const;
  const SharedEpoch* FindRequest(const std::string& request) const;
  void AppendEpoch(const Epoch& epoch, const Publication& publication, const std::string& request,
                   const Done<PublishedEpoch>& done);
  void AwaitEpoch(EpochNumber number, const Done<PublishedEpoch>& done);
  void ShareFirstEpoch();

  Result<MemberId> FindHost(const std::string& host) const;
  Result<> Prepare(RemoteDelegation& remote, const Delegation& delegation) const;
  Plan PlanOffer(RemoteDelegation& remote) const;
  void ReadClock(const std::shared_ptr<RemoteDelegation>& remote);
  void Withdraw(const std::shared_ptr<RemoteDelegation>& remote, const Error& cause);
  void SendOffer(const std::shared_ptr<RemoteDelegation>& remote);
  void Conclude(const RemoteDelegation& remote, const Result<Answer>& answer);

  Result<MemberId> FindLapsed(const std::string& host) const;
  Ids ExportsOf(MemberId member) const;
  void AppendRemoval(const std::string& host, const Ids& ended, const Result<>& confirmed,
                     const Done<Position>& done);

  Members Unreset() const;
  bool MayHonour(const Export& revoked) const;
  Members Honouring(const Ids& ids, std::map<MemberId, Position>& needed) const;
  void Tidy();

  FleetOptions options_;
  FleetService& controller_;
  const Graph& graph_;
  std::function<void()> wake_;
  Replica replica_;
  Applier applier_;
  Etcd etcd_;
  Session session_;

  std::list<Wait> waits_;
  std::map<uint64_t, Answers> answers_;  // By the nonce of each question that is open.
  std::set<EpochNumber> cleared_;        // Every other host has marked them bound, or lapsed.
  std::map<MemberId, BootTime> clocks_;  // The latest reading that each has given.
  bool held_lease_;
  uint64_t lapses_ = 0;
  bool tidying_ = false;
  std::pair<Fence, Position> tidied_;
  BootTime next_tidy_ = 0;
};

}  // namespace capfence::fleet
