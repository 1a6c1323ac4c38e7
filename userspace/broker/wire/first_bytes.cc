#include "broker/wire/first_bytes.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "broker/wire/cursor.h"
#include "broker/wire/head.h"

namespace capfence::broker {
namespace {

constexpr char kAlertRecord = 21;
constexpr char kHandshakeRecord = 22;
constexpr char kClientHello = 1;

// For TLS, and for GSSAPI.
constexpr std::string_view kPostgresStart("\0\0\0\x08\x04\xd2\x16", kPostgresRequestBytes - 1);
bool IsPostgresRequest(std::string_view bytes) {
  return bytes.starts_with(kPostgresStart) && bytes.size() >= kPostgresRequestBytes &&
         (bytes[kPostgresStart.size()] == 0x2f || bytes[kPostgresStart.size()] == 0x30);
}

Failure BadHello(std::string_view cause) {
  return Fail(Code::kBadRequest, "bad TLS ClientHello: {}", cause);
}

// A second name, or a second list, could be the one that the server reads.
Result<> ReadServerName(std::string_view extension, FirstBytes& hello) {
  Cursor outer(extension);
  Cursor list(outer.Counted(2));
  const bool is_host_name = list.Number(1) == 0;
  hello.server_name = list.Counted(2);
  if (is_host_name && !hello.server_name.empty() && list.rest().empty() && outer.rest().empty())
    return {};
  return BadHello("its server_name is not one host name");
}

Result<FirstBytes> ReadClientHello(std::string_view body) {
  constexpr uint64_t kServerName = 0;
  constexpr uint64_t kAlpn = 16;
  constexpr size_t kVersionAndRandom = 34;
  FirstBytes hello{Protocol::kTls};
  Cursor message(body);
  message.Take(kVersionAndRandom);
  for (const size_t count_bytes : {1, 2, 1})
    message.Counted(count_bytes);  // Session, ciphers, compression.
  Cursor extensions(message.rest().empty() ? "" : message.Counted(2));
  std::set<uint64_t> seen;
  while (!extensions.rest().empty()) {
    const uint64_t type = extensions.Number(2);
    const std::string_view extension = extensions.Counted(2);
    if (!seen.insert(type).second) return BadHello("it has an extension twice");
    if (type == kServerName) CF_TRY(ReadServerName(extension, hello));
    for (Cursor names(type == kAlpn ? Cursor(extension).Counted(2) : ""); !names.rest().empty();)
      hello.applications.emplace_back(names.Counted(1));
  }
  if (message.overran() || extensions.overran() || !message.rest().empty())
    return BadHello("its lengths disagree");
  return hello;
}

// A ClientHello may be cut into any number of records.
Result<FirstBytes> ReadTlsRecords(std::string_view bytes) {
  std::string handshake;
  for (Cursor records(bytes); true;) {
    const std::string_view type = records.Take(1);
    records.Take(2);
    const std::string_view part = records.Counted(2);
    if (records.overran()) break;
    if (type.front() != kHandshakeRecord || part.empty())
      return BadHello("another record comes before its end");
    handshake += part;
    if (handshake.front() != kClientHello) return BadHello("the first message is another");
    Cursor message(std::string_view(handshake).substr(1));
    const std::string_view body = message.Counted(3);
    if (!message.overran()) return ReadClientHello(body);
  }
  if (bytes.size() < kMostHeadBytes) return FirstBytes{Protocol::kStartOfTls};
  return Fail(Code::kLimit, "a TLS ClientHello has at most {} bytes", kMostHeadBytes);
}

// Some servers take a record of nearly any version. Other protocols start with a length that can
// look like one, so with an odd version the next bytes must fit too.
bool StartsLikeTls(std::string_view six) {
  if (six[1] == 3) return true;
  const bool fits = six[0] == kAlertRecord ? six.substr(3, 2) == std::string_view("\0\2", 2)
                                           : six[5] == kClientHello;
  return static_cast<uint8_t>(six[1]) < 16 && fits;
}

bool IsTokenCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
         std::string_view("!#$%&'*+-.^_`|~").find(c) != std::string_view::npos;
}

}  // namespace

Result<FirstBytes> ReadFirstBytes(std::string_view bytes) {
  constexpr size_t kEnoughForTls = 6;
  if (bytes.starts_with(kHandshakeRecord) || bytes.starts_with(kAlertRecord)) {
    if (bytes.size() < kEnoughForTls) return FirstBytes{Protocol::kStartOfTls};
    return StartsLikeTls(bytes) ? ReadTlsRecords(bytes) : FirstBytes();
  }
  switch (ProtocolWatcher().Feed(bytes)) {
    case ProtocolWatcher::Finding::kHttp:
      return FirstBytes{bytes.starts_with("PRI * HTTP/2.0\r\n") ? Protocol::kHttp2
                                                                : Protocol::kHttp1};
    case ProtocolWatcher::Finding::kPostgres:
      return FirstBytes{Protocol::kPostgres};
    case ProtocolWatcher::Finding::kHarmless:
      return FirstBytes();
    case ProtocolWatcher::Finding::kUndecided:
      break;
  }
  const size_t end = bytes.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  const bool like_method = end == std::string_view::npos || (end > 0 && bytes[end] == ' ');
  return FirstBytes{like_method && bytes.size() < kMostHeadBytes ? Protocol::kUnclear
                                                                 : Protocol::kOther};
}

bool StartsLikeHttp2Server(std::string_view bytes) {
  constexpr uint64_t kSettings = 4;
  Cursor frame(bytes);
  return frame.Number(3) % 6 == 0 && frame.Number(1) == kSettings && frame.Number(5) == 0 &&
         !frame.overran();
}

ProtocolWatcher::Finding ProtocolWatcher::Feed(std::string_view bytes) {
  for (size_t i = 0; i < bytes.size() && finding_ == Finding::kUndecided; ++i) Step(bytes[i]);
  return finding_;
}

// It takes for a request line all that a lenient server might: a token, and any words after it of
// which the last is HTTP/ and a version, in either case and with any white space.
void ProtocolWatcher::Step(char byte) {
  if (start_.size() < kPostgresRequestBytes) start_ += byte;
  if (start_.front() == '\0') {
    if (!kPostgresStart.starts_with(start_))
      finding_ = IsPostgresRequest(start_) ? Finding::kPostgres : Finding::kHarmless;
  } else if (byte == '\n' && words_ > 0) {
    finding_ = words_ > 1 && last_word_ == "http/" ? Finding::kHttp : Finding::kHarmless;
  } else if (std::isspace(static_cast<unsigned char>(byte)) != 0) {
    in_word_ = false;
  } else {
    if (!std::exchange(in_word_, true)) {
      ++words_;
      last_word_.clear();
    }
    if (words_ == 1 && !IsTokenCharacter(byte)) finding_ = Finding::kHarmless;
    if (last_word_.size() < std::string_view("http/").size())
      last_word_ += static_cast<char>(std::tolower(static_cast<unsigned char>(byte)));
  }
}

}  // namespace capfence::broker
