// The part of etcd's JSON gateway that the fleet uses: transactions and watches.
#pragma once

#include <boost/json/array.hpp>
#include <set>
#include <string>
#include <vector>

#include "fleet/channel.h"

namespace capfence::fleet {

// etcd's own counter. It sets a key's revision, so no writer can.
using Revision = uint64_t;

struct Entry {
  std::string key;
  std::string value;
  Revision changed = 0;
  Revision created = 0;
  uint64_t writes = 0;  // Since it was created.
};

// The first key after all that start with `prefix`.
std::string EndOf(std::string prefix);

// Each step gives one list of entries in the outcome, at the index that it returns.
class Steps {
 public:
  size_t Get(std::string_view key, std::string_view end = {}, size_t most = 0);
  void Put(std::string_view key, std::string_view value);
  size_t Take(std::string_view key, std::string_view end);  // Gives what it deleted.
  void Delete(std::string_view key, std::string_view end = {});

 private:
  friend struct Transaction;
  size_t Add(std::string_view kind, boost::json::object step);

  boost::json::array steps_;
};

struct Transaction {
  void IfHolds(std::string_view key, std::string_view value);
  // A missing key has revision 0.
  void IfChangedAt(std::string_view key, Revision revision);
  void IfChangedBy(std::string_view key, Revision revision);  // Then or earlier.
  void IfExists(std::string_view key);
  std::string Text() const;

  boost::json::array conditions;
  Steps then;
  Steps otherwise;
};

struct Outcome {
  bool succeeded = false;
  Revision revision = 0;
  std::vector<std::vector<Entry>> results;

  const std::vector<Entry>& All(size_t step) const;
  const Entry& One(size_t step) const;  // An empty one, if there is none.
};

class Etcd {
 public:
  using Reply = std::function<void(const Result<Outcome>&)>;

  Etcd(Dialer dial, std::vector<Endpoint> members, std::chrono::nanoseconds timeout);
  Etcd(const Etcd&) = delete;
  Etcd& operator=(const Etcd&) = delete;
  ~Etcd();

  // One at a time. After a failure it may still take effect, and the next goes to another member.
  void Run(std::string_view transaction, Reply done, int timeouts = 1);
  // On a connection of its own, so that its failure does not affect the others.
  void RunInParallel(std::string_view transaction, Reply done);

  // `notify` gets what is put under `prefix`, and an empty list whenever the watch has begun anew,
  // since it may have missed some. Only speed depends on it.
  void Watch(std::string prefix, std::function<void(const std::vector<Entry>&)> notify);
  void RestartWatches();

  const std::string& url() const { return members_[current_].url; }

 private:
  struct Watcher {
    std::string prefix;
    std::function<void(const std::vector<Entry>&)> notify;
    std::shared_ptr<Channel> channel;
  };

  void Disconnect();
  void Start(size_t index);

  Dialer dial_;
  std::vector<Endpoint> members_;
  std::chrono::nanoseconds timeout_;
  size_t current_;
  std::shared_ptr<Channel> channel_;
  std::set<std::shared_ptr<Channel>> parallel_channels_;
  std::vector<Watcher> watchers_;
};

}  // namespace capfence::fleet
