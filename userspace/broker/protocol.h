// What the daemon and capfence-broker say to each other. They are always of one build.
#pragma once

#include <capfence/maps.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "base/clock.h"
#include "policy/scope.h"

namespace capfence::broker {

inline constexpr const char* kProgramName = "capfence-broker";

// `capfence-broker proxy UID GID FILTER SLOTS` starts with these.
inline constexpr int kConnectionsFd = 3;
inline constexpr int kQuestionsFd = 4;
// cf_sandboxes. The kernel maps no read-only descriptor of a map, so the broker maps this one for
// reading and closes it while it is still root. Such a mapping can never be made writable.
inline constexpr int kSandboxesFd = 5;

// `capfence-broker file UID GID FILTER PIN_DIR SANDBOX_ID SLOT EPOCH AGENT_SOCKET` starts with
// this.
inline constexpr int kGuestFd = 3;

// It comes with the descriptor of a client's connection.
struct AcceptedConnection {
  cf_caller caller;
  uint64_t family = 0;
  uint64_t slot = 0;
};

template <size_t kBytes>
struct Text {
  std::array<char, kBytes> bytes{};

  void Set(std::string_view text) { text.copy(bytes.data(), kBytes - 1); }
  std::string_view Get() const {
    const std::string_view all(bytes.data(), kBytes);
    return all.substr(0, all.find('\0'));
  }
};

inline constexpr size_t kMostAddresses = 16;

struct Question {
  cf_caller caller;
  Text<272> destination;                           // Empty to report that a limit was met.
  std::array<Text<56>, kMostAddresses> addresses;  // A host name's. An empty one ends them.
};

struct Answer {
  cf_reason reason = CF_LIMIT;
  uint32_t unused = 0;  // So that no padding is sent.
  uint64_t capability = 0;
  uint64_t reachable = 0;  // A bit for each address.
  // The answer is good until this time, or until a commit after `fence` touches the sandbox.
  BootTime until = 0;
  uint64_t fence = 0;
};

}  // namespace capfence::broker
