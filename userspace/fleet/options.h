#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace capfence {

struct TlsFiles {
  std::string authority;  // Empty: the system's.
  std::string certificate;
  std::string key;
};

struct FleetOptions {
  std::vector<std::string> urls;  // None: this host stands alone.
  std::string key_file;
  std::string host_name;
  std::string prefix = "/capfence/";
  TlsFiles tls;
  std::chrono::milliseconds lease = std::chrono::seconds(10);
  size_t records_per_snapshot = 256;
};

}  // namespace capfence
