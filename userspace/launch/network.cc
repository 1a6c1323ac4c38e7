#include "launch/network.h"

#include <fcntl.h>
#include <sched.h>

#include "base/sockets.h"
#include "base/text.h"
#include "launch/environment.h"

namespace capfence::launch {

Result<> SetUpNetwork(const protocol::LaunchTicket& ticket) {
  if (const std::string path = Unescape(ticket.network_file.value_or("")); !path.empty()) {
    const Fd network(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    if (!network || setns(network.get(), CLONE_NEWNET) != 0)
      return FailErrno("join the private network at {}", path);
  }
  const uint64_t port = ticket.proxy_port.value_or(0);
  if (port == 0) return {};
  if (ticket.proxy_network.value_or(0) != CurrentNetwork()) {
    return Fail(Code::kBadRequest,
                "the sandbox needs the proxy, which is not in this network namespace: launch from "
                "the daemon's, or use --private-net");
  }
  const std::string http = fmt::format("http://127.0.0.1:{}", port);
  const std::string socks = fmt::format("socks5h://127.0.0.1:{}", port);
  const std::string direct = ticket.private_net ? "localhost,127.0.0.1,::1" : "";
  // Some programs read the names in lower case, and others in upper case.
  return SetVariables({{"http_proxy", http},
                       {"HTTP_PROXY", http},
                       {"https_proxy", http},
                       {"HTTPS_PROXY", http},
                       {"all_proxy", socks},
                       {"ALL_PROXY", socks},
                       {"no_proxy", direct},
                       {"NO_PROXY", direct}});
}

}  // namespace capfence::launch
