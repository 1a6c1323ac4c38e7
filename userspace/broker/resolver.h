// Looks names up as the host does. The C library blocks, so each look-up has a thread.
#pragma once

#include <map>

#include "broker/async.h"
#include "policy/scope.h"

namespace capfence::broker {

class Resolver {
 public:
  explicit Resolver(const Executor& executor) : executor_(executor), has_room_(executor) {}

  // The host may have no DNS for a name that the upstream proxy carries. For such a name it waits
  // less, and remembers a failure.
  enum class Need : uint8_t { kRequired, kOptional };

  // At most kMostAddresses, with the two families in turn. If there is no such name, the error's
  // errno is EHOSTUNREACH.
  Task<std::vector<NetScope>> Resolve(HostScope host, uint64_t family, Need need);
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
    Clock::duration keeps_failure{};
    std::optional<Result<Outcome>> outcome;
  };

  bool HasRoom(uint64_t family) const;
  void Start(const std::shared_ptr<Job>& job, uint64_t family,
             std::function<Result<Outcome>()> work);
  Task<Outcome> Await(std::shared_ptr<Job> job, std::string name);

  Executor executor_;
  std::map<std::pair<std::string, Need>, std::shared_ptr<Job>> by_name_;
  std::map<uint64_t, size_t> threads_;  // By family.
  size_t all_threads_ = 0;
  Signal has_room_;
};

}  // namespace capfence::broker
