// What the daemon and capfence-broker say to each other. A broker outlives its daemon, so a later
// build may have to answer its questions: a field can be added here, but none can change its
// meaning.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/clock.h"
#include "protocol/operation.h"

namespace capfence::broker {

inline constexpr const char* kProgramName = "capfence-broker";

// `capfence-broker proxy UID GID FILTER SLOTS FAMILY OWNER` starts with these. FAMILY is 0 for the
// broker that all families share, which gets no secret. OWNER is the uid of a user's family, or 0.
inline constexpr int kChannelFd = 3;
inline constexpr int kListenerFd = 4;  // Where a later daemon finds it.
// cf_sandboxes. The kernel maps no read-only descriptor of a map, so the broker maps this one for
// reading and closes it while it is still root. Such a mapping can never be made writable.
inline constexpr int kSandboxesFd = 5;

// `capfence-broker file UID GID FILTER PASS SANDBOX_ID SLOT EPOCH AGENT_SOCKET` starts with
// this.
inline constexpr int kGuestFd = 3;

using protocol::Omittable;
using protocol::Strings;

// The daemon's first message.
struct Settings {
  uint64_t maps = 0;      // Tells these maps from those after a reboot or an unload.
  std::string authority;  // In PEM, with its key.
  std::string upstream_proxy;
  Strings upstream_bypass;
};
BOOST_DESCRIBE_STRUCT(Settings, (), (maps, authority, upstream_proxy, upstream_bypass))

struct Caller {
  uint64_t sandbox = 0, family = 0, slot = 0, pid = 0;
  std::string comm;  // Escaped.
};
BOOST_DESCRIBE_STRUCT(Caller, (), (sandbox, family, slot, pid, comm))

// It comes with the descriptor of a client's connection.
struct Connection {
  Caller caller;
  // At most one of these three is set. With none, the client speaks to the proxy.
  Omittable<std::string> destination;  // The hooks steered it here, for this name or address.
  Omittable<bool> is_for_lookups;
  Omittable<std::string> refusal;  // The name of an error's code. Refuse it with that,
  Omittable<std::string> detail;   // and this.
  // The address that the program connected to for a name,
  Omittable<std::string> peer;
  Omittable<bool> holds_peer;  // and whether that is a real one which the sandbox holds too.
};
BOOST_DESCRIBE_STRUCT(Connection, (),
                      (caller, destination, is_for_lookups, refusal, detail, peer, holds_peer))

// A DNS query, or the reply to the one with the same id.
struct Datagram {
  uint64_t id = 0;
  std::string bytes;  // In base64url.
  Caller caller;
  std::string name_server;  // Where the program sent it.
};
BOOST_DESCRIBE_STRUCT(Datagram, (), (id, bytes, caller, name_server))

// The kinds of Question.
inline constexpr const char* kAskConnect =
    "connect";  // An address, or a name that a rule of net:http is enough for.
inline constexpr const char* kAskTunnel = "tunnel";  // The same, where it takes net:connect.
inline constexpr const char* kAskRequest = "request";
inline constexpr const char* kAskSecret = "secret";
inline constexpr const char* kAskLookup = "lookup";
inline constexpr const char* kAskAddress = "address";  // What to answer a look-up that is allowed.
inline constexpr const char* kAskLimit = "limit";      // It only reports that one was met.

inline constexpr size_t kMostAddresses = 16;

struct Question {
  uint64_t id = 0;
  Caller caller;
  std::string kind;
  std::string object;
  Strings addresses;   // Where a name leads.
  bool idle = false;   // Nothing is being sent, so a suspension gets no record.
  bool quiet = false;  // No denial gets one.
};
BOOST_DESCRIBE_STRUCT(Question, (), (id, caller, kind, object, addresses, idle, quiet))

struct Credential {
  std::string name, placeholder;
  std::string value;  // Empty if the daemon can't read it.
  bool operator==(const Credential&) const = default;
};
BOOST_DESCRIBE_STRUCT(Credential, (), (name, placeholder, value))

struct Answer {
  uint64_t id = 0;
  uint64_t reason = 0;  // A cf_reason.
  std::string object;   // As the record has it.
  uint64_t capability = 0;
  // The answer is good until this time, or until a commit after `fence` touches the sandbox.
  BootTime until = 0;
  uint64_t fence = 0;
  bool by_connect = false;       // net:connect allows it, so it may be any protocol.
  bool judges_requests = false;  // Each request that the broker sees needs an answer of its own.
  Strings addresses;  // Those of the question's that may be reached, or a look-up's answer.
  std::vector<Credential> credentials;
};
BOOST_DESCRIBE_STRUCT(Answer, (),
                      (id, reason, object, capability, until, fence, by_connect, judges_requests,
                       addresses, credentials))

// Each message has one of its fields.
struct ToBroker {
  Omittable<Settings> settings;
  Omittable<Connection> connection;
  Omittable<Datagram> datagram;
  Omittable<Answer> answer;
  Omittable<bool> retire;  // It gets no more work, and ends once it has none.
};
BOOST_DESCRIBE_STRUCT(ToBroker, (), (settings, connection, datagram, answer, retire))

struct FromBroker {
  Omittable<Question> question;
  Omittable<Datagram> datagram;
  Omittable<bool> idle;  // It has had no work for a while.
};
BOOST_DESCRIBE_STRUCT(FromBroker, (), (question, datagram, idle))

}  // namespace capfence::broker
