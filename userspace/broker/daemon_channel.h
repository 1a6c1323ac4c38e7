// The daemon's verdict on one stream, kept up to date.
#pragma once

#include <mutex>
#include <span>

#include "broker/protocol.h"

namespace capfence::broker {

// The socket on which all streams ask the daemon for verdicts.
class DaemonChannel {
 public:
  explicit DaemonChannel(std::span<const cf_sandbox> sandboxes) : sandboxes_(sandboxes) {}

  Result<Answer> Ask(const Question& question);
  // Has the daemon record that a quota was met, and returns the error for the client.
  Error ReportLimit(const AcceptedConnection& accepted, std::string detail);

  bool IsGone(const AcceptedConnection& accepted) const;
  // Whether an earlier answer is still good. The hooks' verdict caches use the same test: see
  // docs/internals/caches.md.
  bool Holds(const AcceptedConnection& accepted, const Answer& answer) const;

 private:
  std::span<const cf_sandbox> sandboxes_;
  std::mutex mutex_;
};

// Whether one stream may go on.
class Permit {
 public:
  Permit(DaemonChannel& daemon, const AcceptedConnection& accepted, const Scope& destination);

  // Fails with `denied`. It asks the daemon only if the last answer may no longer hold.
  Result<> Check();
  // Returns those of a name's addresses that it may lead to, and fails if there is none.
  Result<std::vector<NetScope>> AllowedAddresses(const std::vector<NetScope>& addresses);
  // Notes the address that was connected to, which later checks then ask about.
  void SetPeer(const NetScope& address);

 private:
  DaemonChannel& daemon_;
  const AcceptedConnection& accepted_;
  Question question_;
  Answer answer_;
};

}  // namespace capfence::broker
