// Publishes epochs to the fleet, and holds back the first binding to one until the others know.
#pragma once

#include "fleet/waiter.h"

namespace capfence::fleet {

struct PublishedEpoch {
  EpochNumber epoch = 0;
  Fence fence = 0;   // On this host.
  size_t moved = 0;  // Sandboxes of this host.
  AffectedHosts affected;
};

class Rolls {
 public:
  Rolls(Context& context, Applier& applier, Session& session, Waiter& waiter)
      : context_(context), applier_(applier), session_(session), waiter_(waiter) {}

  // `request` stands for an Idempotency-Key, or is empty.
  void Publish(const PolicyFile& file, const Publication& publication, bool keep_filters,
               const std::string& request, const Done<PublishedEpoch>& done);
  // The record by which a fleet's first host shares the policy that it already had, if that is due.
  std::optional<Body> PlanFirstEpoch() const;

  // Whether a sandbox may be bound to the epoch now.
  Result<> CheckBinding(EpochNumber number) const;
  // If `error` is CheckBinding's and Bind would clear it, the epoch to pass to Bind.
  static std::optional<EpochNumber> AwaitedBinding(const Error& error);
  // Announces a first binding, and waits for the other hosts. `done` makes the commit that binds.
  void Bind(EpochNumber number, const Done<>& done);

 private:
  Result<EpochNumber> NextNumber(const Publication& publication) const;
  bool NeedsPoll(const Epoch& epoch, const Publication& publication, bool keep_filters) const;
  const SharedEpoch* FindRequest(const std::string& request) const;
  void AppendEpoch(const Epoch& epoch, const Publication& publication, const std::string& request,
                   const Done<PublishedEpoch>& done);
  void AwaitEpoch(EpochNumber number, const Done<PublishedEpoch>& done);

  Context& context_;
  Applier& applier_;
  Session& session_;
  Waiter& waiter_;
  std::set<EpochNumber> bindable_;  // Every other host has marked them as bound, or has lapsed.
};

}  // namespace capfence::fleet
