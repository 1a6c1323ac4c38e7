// A sandbox's DNS query, and a name server's reply.
#include "broker/wire/dns.h"

#include "policy/scope_text.h"
#include "tests/fuzz/target.h"

namespace capfence {

void Fuzz(std::string_view input) {
  const std::optional<broker::DnsQuery> query = broker::ReadDnsQuery(input);
  if (!query) return;
  const std::string reply =
      broker::DnsReply(*query, broker::DnsStatus::kOk, std::vector(16, NetScope{.ipv6 = true}));
  Require(reply.size() <= broker::kMostUdpBytes && !broker::ReadDnsQuery(reply),
          "a reply fits a datagram, and would get no reply");
  if (query->name.empty()) return;
  std::string labels;
  const std::string fresh = broker::FreshDnsQuery(*query, 1);
  for (size_t at = 12; fresh.at(at) != 0; at += 1 + fresh[at])
    labels += fresh.substr(at + 1, fresh[at]) + ".";
  Require(labels == query->name + "." && fresh.size() == 12 + labels.size() + 5,
          "only the name that was judged goes on");
  Require(broker::AsReplyTo(*query, std::string(input), broker::kMostUdpBytes).size() <=
              broker::kMostUdpBytes,
          "a reply that is passed on fits a datagram");
}

}  // namespace capfence
