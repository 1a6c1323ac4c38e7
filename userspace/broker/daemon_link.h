// Asks the daemon for verdicts, and remembers those that allow. While there is no daemon, a
// question waits for the next one.
#pragma once

#include <capfence/maps.h>

#include <map>
#include <span>
#include <unordered_map>

#include "broker/async.h"
#include "broker/channel.h"
#include "broker/protocol.h"

namespace capfence::broker {

using SharedAnswer = std::shared_ptr<const Answer>;

class DaemonLink {
 public:
  DaemonLink(const Executor& executor, std::span<const cf_sandbox> sandboxes)
      : executor_(executor), sandboxes_(sandboxes) {}

  // Null when the daemon has gone. A new daemon is asked whatever is unanswered.
  void SetChannel(std::shared_ptr<Channel> channel);
  bool is_connected() const { return channel_ != nullptr; }
  void Send(const FromBroker& message);
  void Take(Answer answer);

  // Fails with `no_daemon` if none answers for minutes.
  Task<SharedAnswer> Ask(Question question);
  // An earlier answer that allows it and still holds, or null.
  SharedAnswer Recall(const Question& question) const;
  // Has the daemon record that a quota was met, and returns the error for the client.
  Error ReportLimit(const Caller& caller, std::string detail);

  // Whether no commit has touched the sandbox since the answer. The hooks' verdict caches use the
  // same test: see docs/internals/caches.md.
  bool IsCurrent(const Caller& caller, const Answer& answer) const;
  bool Holds(const Caller& caller, const Answer& answer) const;

  const Executor& executor() const { return executor_; }

 private:
  struct Pending {
    FromBroker message;
    Signal answered;
    SharedAnswer answer;
  };
  struct Remembered {
    SharedAnswer answer;
    Clock::time_point asked;
  };

  Clock::time_point TakeTurn(uint64_t family);
  void Remember(const Question& question, const SharedAnswer& answer);

  Executor executor_;
  std::span<const cf_sandbox> sandboxes_;
  std::shared_ptr<Channel> channel_;
  std::map<uint64_t, Pending*> pending_;
  uint64_t last_id_ = 0;
  std::unordered_map<std::string, Remembered> remembered_;
  size_t remembered_bytes_ = 0;
  std::unordered_map<uint64_t, Clock::time_point> next_turns_;  // By family.
};

}  // namespace capfence::broker
