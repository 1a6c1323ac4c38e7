// A host's part in a fleet: a layer over its controller, on the daemon's one thread. Each change
// calls back once, when the other hosts have done their share. docs/guides/fleet.md is its manual.
#pragma once

#include "fleet/delegations.h"
#include "fleet/rolls.h"
#include "metrics/metrics.h"
#include "protocol/fleet.h"

namespace capfence::fleet {

// Refuses bad options and a bad key, before the daemon has touched anything.
Result<> CheckOptions(const FleetOptions& options, const std::string& state_dir);

class Fleet {
 public:
  // `wake` has Step called soon.
  static Result<std::unique_ptr<Fleet>> Open(Dialer dial, const FleetOptions& options,
                                             const std::string& state_dir, FleetService& controller,
                                             Describe describe, std::function<void()> wake);
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;
  ~Fleet();

  void Step();
  std::chrono::nanoseconds StepInterval() const;  // The longest time between two calls of Step.
  bool has_started() const { return session_.has_started(); }
  const std::string& name() const { return context_.options.host_name; }

  Rolls& rolls() { return rolls_; }
  Delegations& delegations() { return delegations_; }
  Revocations& revocations() { return revocations_; }

  // In hosts.cc.
  protocol::Fleet Summarize() const;
  std::vector<Sample> Samples() const;              // docs/operate/metrics.md lists them.
  void Refresh(const std::function<void()>& done);  // Reads every host's status, if it can.
  void Remove(const std::string& host, const Done<Position>& done);

 private:
  Fleet(const FleetOptions& options, FleetService& controller, Replica replica,
        std::function<void()> wake, Dialer dial, std::vector<Endpoint> endpoints,
        Describe describe);

  Result<> CheckCommit(const Change& change) const;
  void ReportLeaseChange();
  void CleanUp();

  protocol::Host ViewOf(MemberId id) const;
  Result<MemberId> FindLapsed(const std::string& host) const;
  void AppendRemoval(const std::string& host, const Ids& ended, const Result<>& confirmed,
                     const Done<Position>& done);

  Context context_;
  Applier applier_;
  Session session_{context_, applier_,
                   [this](const Message& message) { waiter_.OnAnswer(message); }};
  Waiter waiter_{context_, session_};
  Rolls rolls_{context_, applier_, session_, waiter_};
  Revocations revocations_{context_, applier_, session_, waiter_};
  Delegations delegations_{context_, session_, waiter_, revocations_};

  bool held_lease_ = context_.HoldsLease();
  uint64_t lapses_ = 0;
  bool cleaning_up_ = false;
  std::pair<Fence, Position> cleaned_up_at_;
  BootTime next_cleanup_ = 0;
};

}  // namespace capfence::fleet
