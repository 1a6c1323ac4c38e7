#include "launch/network.h"

#include <fcntl.h>
#include <sched.h>

#include <cstdlib>

#include "base/text.h"
#include "client/client.h"

namespace capfence::cli {
namespace {

// Programs differ in which case they read.
Result<> SetBoth(std::string name, const std::string& value) {
  const bool set = setenv(name.c_str(), value.c_str(), 1) == 0;
  for (char& c : name) c = static_cast<char>(std::toupper(c));
  if (!set || setenv(name.c_str(), value.c_str(), 1) != 0) return FailErrno("set the environment");
  return {};
}

}  // namespace

Result<> SetUpNetwork(const boost::json::object& launch) {
  if (const std::string path = Unescape(StringAt(launch, "network_file")); !path.empty()) {
    const Fd network(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!network || setns(network.get(), CLONE_NEWNET) != 0)
      return FailErrno("join the private network at {}", path);
  }
  const uint64_t port = NumberAt(launch, "proxy_port");
  if (port == 0) return {};
  if (NumberAt(launch, "proxy_network") != CurrentNetwork()) {
    return Fail(Code::kBadRequest,
                "the sandbox needs the proxy, which is not in this network namespace: launch from "
                "the daemon's, or use --private-net");
  }
  for (const char* name : {"http_proxy", "https_proxy"})
    CF_TRY(SetBoth(name, fmt::format("http://127.0.0.1:{}", port)));
  CF_TRY(SetBoth("all_proxy", fmt::format("socks5h://127.0.0.1:{}", port)));
  return SetBoth("no_proxy", FlagAt(launch, "private_net") ? "localhost,127.0.0.1,::1" : "");
}

}  // namespace capfence::cli
