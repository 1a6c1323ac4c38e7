#pragma once

#include <capfence/v1/client.h>

#include <chrono>
#include <optional>
#include <string>

#include "base/sockets.h"

namespace capfence {

// What v1::Options hold.
struct Settings {
  std::string run_dir;
  std::string socket;
  std::chrono::milliseconds patience = std::chrono::seconds(10);
  std::optional<std::chrono::milliseconds> timeout;
  v1::Options::Observer observer;
};

// Where the daemon is, if CAPFENCE_SOCKET says that this process runs in a microVM.
std::optional<VsockAddress> HostOfGuest();

}  // namespace capfence
