// Swaps a sandbox's placeholders for the values of its secrets, in the fields of a request.
#pragma once

#include <functional>

#include "broker/protocol.h"
#include "broker/wire/head.h"
#include "broker/wire/redactor.h"

namespace capfence::broker {

// The secrets of one sandbox for one host, over the life of a connection.
class Credentials {
 public:
  // Takes the daemon's latest list. A value that has left it is still taken out of replies.
  void Update(const std::vector<Credential>& current);
  bool empty() const { return current_.empty() && earlier_.empty(); }

  // The secrets whose placeholders the request has, with any that have been removed.
  std::vector<std::string> UsedBy(const Head& request) const;
  // Puts in the values of those that `is_allowed` accepts by name, and returns what to take out of
  // the reply.
  Result<std::shared_ptr<const Swaps>> Insert(
      Head& request, const std::function<bool(const std::string&)>& is_allowed) const;

 private:
  std::vector<Credential> current_;
  std::vector<Credential> earlier_;
  std::shared_ptr<const Swaps> swaps_;
};

}  // namespace capfence::broker
