// The daemon's verdict on one stream, kept up to date.
#pragma once

#include <mutex>
#include <span>

#include "broker/protocol.h"

namespace capfence::broker {

// The way to the daemon, which all streams share.
class DaemonChannel {
 public:
  explicit DaemonChannel(std::span<const cf_sandbox> sandboxes) : sandboxes_(sandboxes) {}

  Result<Answer> Ask(const Question& question);
  // It records a denial, and returns it.
  Error ReportLimit(const AcceptedConnection& accepted, std::string detail);

  bool IsGone(const AcceptedConnection& accepted) const;
  // The test by which a task keeps what it remembers: see docs/caches.md.
  bool Holds(const AcceptedConnection& accepted, const Answer& answer) const;

 private:
  std::span<const cf_sandbox> sandboxes_;
  std::mutex mutex_;
};

class Permit {
 public:
  Permit(DaemonChannel& daemon, const AcceptedConnection& accepted, const Scope& destination);

  // Fails with `denied`. It asks the daemon only if the last answer may no longer hold.
  Result<> Check();
  // Returns those of a name's addresses that it may lead to, and fails if there is none.
  Result<std::vector<NetScope>> Choose(const std::vector<NetScope>& addresses);
  // From now on the stream is to this one of them.
  void Settle(const NetScope& address);

 private:
  DaemonChannel& daemon_;
  const AcceptedConnection& accepted_;
  Question question_;
  Answer answer_;
};

}  // namespace capfence::broker
