#include "fleet/fleet.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <algorithm>

#include "base/text.h"

namespace capfence::fleet {
namespace {

std::string JournalPath(const std::string& state_dir) { return state_dir + "/fleet.db"; }

Result<std::vector<Endpoint>> EndpointsOf(const FleetOptions& options) {
  std::vector<Endpoint> endpoints;
  for (const std::string& url : options.urls) {
    CF_ASSIGN(endpoints.emplace_back(), ParseEndpoint(url));
    if (!endpoints.back().tls && !(options.tls.authority + options.tls.certificate).empty()) {
      return Fail(Code::kBadRequest, "{} would not use the TLS files: write https://", Quote(url));
    }
  }
  return endpoints;
}

}  // namespace

Result<> CheckOptions(const FleetOptions& options, const std::string& state_dir) {
  if (options.urls.empty()) {
    if (access(JournalPath(state_dir).c_str(), F_OK) != 0) return {};
    CF_ASSIGN(Journal journal, Journal::Open(JournalPath(state_dir)));
    CF_ASSIGN(const Journal::Contents contents, journal.Load());
    if (contents.snapshot.empty() && contents.records.empty()) return {};  // It never got in.
    return Fail(Code::kBadRequest,
                "this host is in a fleet, and without --etcd its revocations would not reach the "
                "others. To leave, run `capfence fleet remove` on another host, and delete {}",
                JournalPath(state_dir));
  }
  CF_TRY(CheckName("host", options.host_name));
  CF_TRY(EndpointsOf(options));
  CF_TRY(ReadFleetKey(options.key_file));
  return {};
}

Result<std::unique_ptr<Fleet>> Fleet::Open(Dialer dial, const FleetOptions& options,
                                           const std::string& state_dir, FleetService& controller,
                                           Describe describe, std::function<void()> wake) {
  CF_ASSIGN(const std::string key, ReadFleetKey(options.key_file));
  CF_ASSIGN(std::vector<Endpoint> endpoints, EndpointsOf(options));
  CF_ASSIGN(Replica replica, Replica::Open(Signer(key, options.prefix), JournalPath(state_dir),
                                           controller.incarnation()));
  if (replica.head().position == 0 && controller.graph().lease() != 0) {
    return Fail(Code::kBadRequest,
                "the pinned maps have been in a fleet, but {} no longer says what this host gave "
                "to others: restore it, or run `capfenced --unload`",
                JournalPath(state_dir));
  }
  return std::unique_ptr<Fleet>(new Fleet(options, controller, std::move(replica), std::move(wake),
                                          std::move(dial), std::move(endpoints),
                                          std::move(describe)));
}

// A request times out after a quarter of the lease. So two members of etcd can fail to answer, and
// the third still renew it in time.
Fleet::Fleet(const FleetOptions& options, FleetService& controller, Replica replica,
             std::function<void()> wake, Dialer dial, std::vector<Endpoint> endpoints,
             Describe describe)
    : context_{options, controller, std::move(replica), std::move(wake),
               Etcd(std::move(dial), std::move(endpoints), options.lease / 4)},
      applier_(context_, std::move(describe)) {
  context_.controller.SetGate(std::bind_front(&Fleet::CheckCommit, this));
}

Fleet::~Fleet() { context_.controller.SetGate(nullptr); }

void Fleet::Step() {
  ReportLeaseChange();
  if (context_.replica.reset() && revocations_.BehindReset().empty()) context_.replica.EndReset();
  waiter_.Step();
  session_.Step();
  CleanUp();
}

std::chrono::nanoseconds Fleet::StepInterval() const {
  return std::min(context_.options.lease / 50, std::chrono::milliseconds(100));
}

void Fleet::ReportLeaseChange() {
  if (std::exchange(held_lease_, context_.HoldsLease()) == held_lease_) return;
  if (held_lease_) {
    spdlog::info("{} holds the fleet's lease, at position {}", name(), context_.position());
  } else {
    ++lapses_;
    spdlog::warn("{}", session_.CheckLease().error().detail);
  }
  context_.Report(held_lease_ ? "lease_held" : "lease_lapsed");
}

Result<> Fleet::CheckCommit(const Change& change) const {
  const FleetNeeds needs = change.fleet_needs();
  // An agent learns nothing of the fleet, and its child takes an epoch that is bound already.
  if (change.actor.is_agent()) {
    if (needs == FleetNeeds::kNothing || context_.HoldsLease()) return {};
    return Fail(Code::kLeaseLapsed, "this host is out of touch with the fleet");
  }
  switch (needs) {
    case FleetNeeds::kNothing:
      return {};
    case FleetNeeds::kLease:
      return session_.CheckLease();
    case FleetNeeds::kLeaseAndBinding:
      CF_TRY(session_.CheckLease());
      break;
    case FleetNeeds::kBinding:
      break;
  }
  return rolls_.CheckBinding(change.sandboxes.front().epoch);
}

// Appends the records that no request waits for, as when a capability ends with its `run`.
void Fleet::CleanUp() {
  const BootTime now = BootNow();
  const bool is_due = now >= next_cleanup_;
  const std::pair state(context_.graph().fence(), context_.position());
  if (cleaning_up_ || !context_.CanRevoke() || (!is_due && state == cleaned_up_at_)) return;
  cleaned_up_at_ = state;
  if (is_due) next_cleanup_ = now + context_.sync_interval();
  if (rolls_.PlanFirstEpoch()) {
    cleaning_up_ = true;
    const auto done = [this](const Result<>&) {
      cleaning_up_ = false;
      context_.ScanNow();
    };
    session_.Propose({.plan = [this] { return rolls_.PlanFirstEpoch(); }, .done = done});
  } else if (applier_.PlanCleanup(is_due)) {
    cleaning_up_ = true;
    session_.Propose({.plan = [this, is_due] { return applier_.PlanCleanup(is_due); },
                      .done = [this](const Result<>&) { cleaning_up_ = false; },
                      .urgent = true});
  }
}

}  // namespace capfence::fleet
