// The clients and servers on either side of a broker, on loopback. Their calls block, and throw
// after a minute, which only turns a hang into a failure.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>

#include "base/fd.h"
#include "broker/wire/http1.h"
#include "certificates/authority.h"
#include "tests/unit/policy/helpers.h"

namespace capfence::broker {

struct Message {
  std::string Field(std::string_view name) const;  // Or "absent".

  Head head;
  std::string body;
  Fields trailers;
};

class Peer {
 public:
  explicit Peer(Fd socket);

  // Each gives whether the handshake went through. The server chooses the first of `applications`.
  bool ConnectTls(const std::string& host, const std::string& roots_file,
                  const Texts& applications);
  bool AcceptTls(const Authority& authority, const std::string& host, std::string application);
  std::string application() const;

  void Say(std::string_view bytes);
  void EndWriting() const;
  // Whatever comes next. Empty at the end, or after a reset.
  std::string HearSome();
  std::string Hear(size_t count);
  std::string HearUntil(std::string_view ending);
  std::string HearAll();
  Message HearRequest() { return HearMessage(MessageReader::Kind::kRequest); }
  Message HearReply() { return HearMessage(MessageReader::Kind::kReply); }
  bool was_reset() const { return was_reset_; }

 private:
  bool Fill();
  Message HearMessage(MessageReader::Kind kind);

  Fd socket_;
  std::shared_ptr<SSL> tls_;
  std::string unread_;
  bool was_reset_ = false;
};

class Listener {
 public:
  Listener();

  uint16_t port() const;
  Fd Call() const;
  Fd Accept() const;
  bool IsQuiet() const;
  // From now on a connection to it gets no answer.
  void Clog();

 private:
  Fd socket_;
  Fd waiting_;
};

// A TLS record as a real client sends it. An empty `host` leaves the name out.
std::string ClientHello(const std::string& host, const Texts& applications = {});
std::string Gzip(std::string_view text);

}  // namespace capfence::broker
