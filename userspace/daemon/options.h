#pragma once

#include <optional>
#include <string>
#include <variant>

#include "audit/options.h"
#include "base/sockets.h"
#include "fleet/options.h"
#include "graph/model.h"
#include "kernel/maps.h"

namespace capfence {

struct DaemonOptions {
  std::string state_dir = "/var/lib/capfence";
  std::string run_dir = "/run/capfence";
  std::string pin_dir = "/sys/fs/bpf/capfence";
  std::string log_dir = "/var/log/capfence";
  std::string scratch_dir = "/tmp";
  std::string metrics_address;
  std::string users_group = "capfence";
  AuditOptions audit;
  FleetOptions fleet;
  Limits limits;
  KernelLimits kernel_limits;
  size_t max_request_bytes = size_t{2} << 20;
  std::optional<size_t> proxy_port;
  size_t vsock_port = kDefaultVsockPort;
  size_t broker_uid = 65534;
  std::string upstream_proxy;
  std::vector<std::string> upstream_bypass;
  std::string secrets_key;
  bool unload = false;
  bool force = false;
};

// The options, or the exit status after help or a usage error has been printed.
std::variant<DaemonOptions, int> ParseDaemonOptions(int argc, char** argv);

}  // namespace capfence
