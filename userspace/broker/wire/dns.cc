#include "broker/wire/dns.h"

#include <algorithm>

#include "base/encoding.h"
#include "broker/wire/cursor.h"
#include "policy/scope_text.h"

namespace capfence::broker {
namespace {

constexpr size_t kDnsHeaderBytes = 12;
constexpr uint16_t kInternet = 1;
constexpr uint64_t kIsReply = 0x8000;
constexpr uint64_t kOpcode = 0x7800;
constexpr uint64_t kTruncated = 0x0200;
constexpr uint64_t kWantsRecursion = 0x0100;
constexpr uint64_t kHasRecursion = 0x0080;

std::string DnsHeader(const DnsQuery& query, uint64_t flags, size_t answers) {
  const uint64_t asked = Cursor(std::string_view(query.start).substr(2)).Number(2);
  return query.start.substr(0, 2) +
         BigEndian(kIsReply | (asked & (kOpcode | kWantsRecursion)) | kHasRecursion | flags, 2) +
         BigEndian(query.question.empty() ? 0 : 1, 2) + BigEndian(answers, 2) + BigEndian(0, 4);
}

}  // namespace

std::optional<DnsQuery> ReadDnsQuery(std::string_view message) {
  constexpr size_t kLongestLabel = 63;  // More is a pointer, which a question has no use for.
  constexpr size_t kLongestQuestion = 255 + 4;
  Cursor header(message);
  header.Take(2);
  const uint64_t flags = header.Number(2);
  const uint64_t questions = header.Number(2);
  header.Take(6);
  if (header.overran() || (flags & kIsReply) != 0) return std::nullopt;
  DnsQuery query{std::string(message.substr(0, 4))};
  Cursor question(header.rest());
  std::string name;
  bool odd = false;
  for (std::string_view label; !(label = question.Counted(1)).empty();) {
    if (label.size() > kLongestLabel) return query;
    odd = odd || label.find_first_of(".*:") != std::string_view::npos;
    name.append(label).append(".");
  }
  const auto type = static_cast<uint16_t>(question.Number(2));
  const uint64_t network = question.Number(2);
  const size_t length = header.rest().size() - question.rest().size();
  if (question.overran() || questions != 1 || (flags & kOpcode) != 0 || length > kLongestQuestion)
    return query;
  query.question = header.rest().substr(0, length);
  query.type = type;
  if (!odd && network == kInternet) query.name = ParseHost(name).value_or(HostScope()).name;
  return query;
}

std::string DnsReply(const DnsQuery& query, DnsStatus status,
                     const std::vector<NetScope>& addresses) {
  constexpr size_t kMostAnswers = 8;  // So that any reply fits a datagram.
  constexpr uint64_t kNameOfQuestion = 0xc000 | kDnsHeaderBytes;
  constexpr uint64_t kSecondsToLive = 30;
  std::string answers;
  size_t count = 0;
  for (const NetScope& address : addresses) {
    if (query.type != (address.ipv6 ? kTypeAaaa : kTypeA) || count == kMostAnswers) continue;
    const size_t bytes = address.ipv6 ? 16 : 4;
    answers += BigEndian(kNameOfQuestion, 2) + BigEndian(query.type, 2) + BigEndian(kInternet, 2) +
               BigEndian(kSecondsToLive, 4) + BigEndian(bytes, 2);
    answers.append(address.address.begin(), address.address.begin() + bytes);
    ++count;
  }
  return DnsHeader(query, static_cast<uint64_t>(status), count) + query.question + answers;
}

std::string FreshDnsQuery(const DnsQuery& query, uint16_t id) {
  std::string question = query.question;
  // No length of a label is as high as a capital letter.
  std::transform(question.begin(), question.end() - 4, question.begin(), [](char c) {
    return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  });
  return BigEndian(id, 2) + BigEndian(kWantsRecursion, 2) + BigEndian(1, 2) + BigEndian(0, 6) +
         question;
}

std::string AsReplyTo(const DnsQuery& query, std::string reply, size_t most) {
  if (reply.size() < kDnsHeaderBytes + query.question.size())
    return DnsReply(query, DnsStatus::kFailed);
  if (reply.size() > most) return DnsHeader(query, kTruncated, 0) + query.question;
  reply.replace(0, 2, query.start, 0, 2);
  return reply.replace(kDnsHeaderBytes, query.question.size(), query.question);
}

}  // namespace capfence::broker
