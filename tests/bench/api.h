// One kept-alive connection to the daemon, as an orchestrator would hold.
#pragma once

#include <string>
#include <string_view>

#include "tests/guest/harness/daemon.h"

namespace capfence::test {

class Api {
 public:
  explicit Api(const Daemon& daemon);

  Json Post(std::string_view target, const Fields& body);
  Json Delete(std::string_view target) { return Request("DELETE", target, ""); }
  Admission AskToEnter(std::string_view sandbox);

  // From the first byte of the latest request to the last of its reply.
  BootTime took() const { return took_; }

 private:
  Json Request(std::string_view method, std::string_view target, std::string_view body);

  Fd connection_;
  BootTime took_ = 0;
};

// Confines the calling process as `capfence exec` does, but hands it no descriptor.
void Enter(const Admission& admission);

}  // namespace capfence::test
