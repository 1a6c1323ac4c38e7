// /etc/hosts, as the daemon reads it.
#include "controller/host/hosts_file.h"
#include "policy/scope_text.h"
#include "tests/fuzz/target.h"

namespace capfence {

void Fuzz(std::string_view input) {
  for (const auto& [address, names] : ParseHostsFile(input)) {
    Require(address.prefix == (address.ipv6 ? 128 : 32), "an entry is one address");
    for (const std::string& name : names)
      Require(ParseHost(name) == HostScope{name}, "and has names that a rule could have");
  }
}

}  // namespace capfence
