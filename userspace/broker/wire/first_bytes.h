// Tells from a client's first bytes whether they could name a host. There is no I/O here.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"

namespace capfence::broker {

enum class Protocol : uint8_t {
  kOther,
  kTls,
  kHttp1,
  kHttp2,
  kPostgres,  // Its request to start encryption, which the server answers with one byte.
  // These two need more bytes. The second may be any protocol, so it is not waited for long.
  kStartOfTls,
  kUnclear,
};
inline constexpr size_t kPostgresRequestBytes = 8;

struct FirstBytes {
  Protocol protocol = Protocol::kOther;
  // Of a TLS ClientHello.
  std::string server_name;
  std::vector<std::string> applications;  // ALPN.
};

// Fails for what a server might take for TLS, if its server_name can't be told for certain.
Result<FirstBytes> ReadFirstBytes(std::string_view bytes);

// An HTTP/2 server without TLS may speak before its client.
bool StartsLikeHttp2Server(std::string_view bytes);

// Follows a client whose first bytes were passed on as another protocol's, in case they turn out to
// be the start of one that names a host.
class ProtocolWatcher {
 public:
  enum class Finding : uint8_t { kUndecided, kHarmless, kHttp, kPostgres };
  Finding Feed(std::string_view bytes);

 private:
  void Step(char byte);

  Finding finding_ = Finding::kUndecided;
  std::string start_;
  std::string last_word_;  // Only its first few bytes, in lower case.
  size_t words_ = 0;
  bool in_word_ = false;
};

}  // namespace capfence::broker
