// An etcd in memory, behind the Channel interface, with faults that a test can inject. It serves
// the transactions and watches of etcd's JSON gateway, as far as the fleet uses them.
#pragma once

#include <boost/json/value.hpp>
#include <map>

#include "base/clock.h"
#include "fleet/etcd.h"

namespace capfence::fleet {

class FakeEtcd {
 public:
  struct Data {
    Revision revision = 1;
    std::map<std::string, Entry> keys;
  };
  // Of one host's connections.
  struct Faults {
    bool cut = false;     // Nothing gets through, and requests time out.
    bool paused = false;  // The host does not run, so it sees not even a timeout.
    bool mute_watches = false;
    BootTime reply_delay = 0;
    // Each of these hits the next transaction that would write a key or a value with that text.
    std::string lose_reply_to;
    std::string hold_request;  // Until ReleaseHeld, which may be after its sender has given up.
  };

  Dialer DialerFor(const std::string& host);
  // Moves each connection on by one step. Returns whether any had something to do.
  bool Step();
  bool has_held() const { return !held_.empty(); }
  void ReleaseHeld();

  // What an operator, or anyone else with write access, can do.
  std::string Get(const std::string& key) const;  // Empty if it is missing.
  std::vector<Entry> List(const std::string& prefix) const;
  void Put(const std::string& key, const std::string& value);
  void Delete(const std::string& from, const std::string& end);
  Data BackUp() const { return data_; }
  void Restore(Data backup);  // It breaks every connection.

  std::map<std::string, Faults> faults;  // By host.
  std::set<std::string> silent_members;  // By URL.
  size_t max_request_bytes = size_t{1536} << 10;
  size_t oversized_requests = 0;

 private:
  struct Connection;

  bool Step(Connection& connection);
  void Serve(Connection& connection);
  std::string Execute(const boost::json::value& transaction);
  bool Holds(const boost::json::value& condition) const;
  std::vector<Entry> Range(const std::string& from, const std::string& end) const;
  void Write(const std::string& key, const std::string& value, Revision revision);

  Data data_;
  std::vector<std::shared_ptr<Connection>> connections_;
  std::vector<boost::json::value> held_;
};

}  // namespace capfence::fleet
