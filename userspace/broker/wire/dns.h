// The DNS messages that the broker reads and writes, as RFC 1035 has them. There is no I/O here.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "policy/scope.h"

namespace capfence::broker {

inline constexpr size_t kMostUdpBytes = 512;
inline constexpr uint16_t kTypeA = 1;
inline constexpr uint16_t kTypeAaaa = 28;

enum class DnsStatus : uint8_t { kOk = 0, kBadFormat = 1, kFailed = 2, kNoSuchName = 3 };

struct DnsQuery {
  std::string start;     // The id and the flags.
  std::string question;  // As it was sent. Empty unless it is one ordinary question.
  std::string name;      // In lower case. Empty unless it is a host name that a rule could have.
  uint16_t type = 0;
};

// Nothing if it deserves no reply at all.
std::optional<DnsQuery> ReadDnsQuery(std::string_view message);

// It answers with those of `addresses` that are of the query's type.
std::string DnsReply(const DnsQuery& query, DnsStatus status,
                     const std::vector<NetScope>& addresses = {});

// A query for the same name and type, with nothing else of the sandbox's in it.
std::string FreshDnsQuery(const DnsQuery& query, uint16_t id);
// Makes the reply to that a reply to `query`. If it has more than `most` bytes, the client is told
// to use TCP.
std::string AsReplyTo(const DnsQuery& query, std::string reply, size_t most);

}  // namespace capfence::broker
