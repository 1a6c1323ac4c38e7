// A program's one look-up is several queries: for IPv4 and for IPv6, and again with each of its
// search domains. This tells which queries follow from the last, so that a denied look-up has one
// record.
#pragma once

#include <map>
#include <set>

#include "broker/protocol.h"
#include "broker/wire/dns.h"

namespace capfence::broker {

class RecentLookups {
 public:
  // If it is not, it becomes the sandbox's last.
  bool IsPartOfLast(const Caller& caller, const DnsQuery& query);
  // For a name that was allowed. A denial of one that starts like it is news.
  void Forget(const Caller& caller) { last_.erase(caller.sandbox); }

 private:
  struct Lookup {
    uint64_t pid = 0;
    BootTime time = 0;
    std::string name;
    std::set<std::pair<std::string, uint16_t>> queries;
  };

  std::map<uint64_t, Lookup> last_;  // By sandbox.
};

}  // namespace capfence::broker
