// Waits for other hosts: until they have committed a record or lapsed, or until they answer one.
#pragma once

#include <list>

#include "fleet/session.h"

namespace capfence::fleet {

struct AffectedHosts {
  std::vector<std::string> hosts;   // These have committed the change.
  std::vector<std::string> lapsed;  // These get no lease until they have.
};

class Waiter {
 public:
  using Answers = std::map<MemberId, Answer>;

  Waiter(Context& context, Session& session) : context_(context), session_(session) {}

  // Calls `done` once `pending` returns no host, or with `unconfirmed` after `timeout`. Pass
  // `scan_now` if no host is expected to send a message.
  void Await(std::function<Members()> pending, BootTime timeout, Done<> done,
             bool scan_now = false);
  BootTime Timeout() const;  // Three times the longest lease in the fleet.
  void Step();
  Members Pending() const;  // Of all waits.

  // The other members that have neither committed `position` nor lapsed since it was appended.
  Members Behind(Position position) const;
  // `needed` has the position that each host had to commit.
  AffectedHosts Classify(const std::map<MemberId, Position>& needed) const;

  // Appends a record, and collects the answers of `whom`, or of every other host if that is 0.
  // Hosts that have lapsed are left out.
  void Ask(MemberId whom, std::function<Plan()> plan, const Done<Answers>& done);
  // A refusal, and a lapse, are errors.
  void AskOne(MemberId whom, std::function<Plan()> plan, const Done<Answer>& done);
  void OnAnswer(const Message& message);

 private:
  struct Wait {
    std::function<Members()> pending;
    Done<> done;
    BootTime deadline = 0;
    BootTime next_scan = 0;
    BootTime interval = 0;
  };

  Failure TimedOut(const Members& pending) const;

  Context& context_;
  Session& session_;
  std::list<Wait> waits_;
  std::map<uint64_t, Answers> answers_;  // By the nonce of each record that awaits some.
};

}  // namespace capfence::fleet
