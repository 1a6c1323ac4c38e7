// Looks names up as the host does. The C library blocks, so each look-up has a thread.
#pragma once

#include <map>

#include "broker/async.h"
#include "policy/scope.h"

namespace capfence::broker {

class Resolver {
 public:
  explicit Resolver(const Executor& executor) : executor_(executor), has_room_(executor) {}

  // For a host that may have no DNS but its proxy's: it waits less, and remembers a failure for
  // longer.
  void ExpectFailures() { expects_failures_ = true; }

  // At most kMostAddresses, with the two families in turn. If there is no such name, the error's
  // errno is EHOSTUNREACH.
  Task<std::vector<NetScope>> Resolve(HostScope host, uint64_t family);
  // Sends a DNS query to the host's name servers.
  Task<std::string> Query(std::string query, uint64_t family);

 private:
  struct Outcome {
    std::vector<NetScope> addresses;
    std::string reply;
  };
  struct Job {
    explicit Job(const Executor& executor) : ended(executor) {}
    Signal ended;
    Clock::time_point deadline;
    Clock::time_point good_until = kNoDeadline;
    std::optional<Result<Outcome>> outcome;
  };

  Coroutine<> Start(std::shared_ptr<Job> job, uint64_t family,
                    std::function<Result<Outcome>()> work);
  Task<Outcome> Await(std::shared_ptr<Job> job, std::string name);

  Executor executor_;
  bool expects_failures_ = false;
  std::map<std::string, std::shared_ptr<Job>> by_name_;
  std::map<uint64_t, size_t> threads_;  // By family.
  size_t all_threads_ = 0;
  Signal has_room_;
};

}  // namespace capfence::broker
