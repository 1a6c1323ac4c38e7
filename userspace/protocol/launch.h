// What a launcher asks for just before it enters a sandbox.
#pragma once

#include <map>

#include "protocol/sandboxes.h"

namespace capfence::protocol {

struct LaunchRequest : ByName {
  std::optional<std::string> enforce_at;
  std::optional<uint64_t> container;
};
CF_DESCRIBE(LaunchRequest, (ByName), (enforce_at, container),
            {"container", "The number of a container, for its runtime. Only on admin.sock."},
            {"enforce_at", "The program that a jailer will execute. Only on admin.sock."})

struct LaunchTicket {
  uint64_t sandbox_id = 0, slot = 0, epoch = 0;
  std::optional<std::string> filter, scratch;
  bool private_net = false;
  Omittable<bool> read_only_git_config;
  Omittable<uint64_t> proxy_port, proxy_network;
  Omittable<std::string> pin_dir, network_file;
  Omittable<std::map<std::string, std::string>> placeholders;
  Omittable<std::string> trust_dir;
  uint64_t pass = 0;
  Omittable<uint64_t> owner;
  Omittable<std::string> home;
  Omittable<Strings> readable;
};
CF_DESCRIBE(
    LaunchTicket, (),
    (sandbox_id, slot, epoch, filter, scratch, private_net, read_only_git_config, proxy_port,
     proxy_network, pin_dir, network_file, placeholders, trust_dir, pass, owner, home, readable),
    {"pass", "What the hooks take from the caller's uid in order to tag it. 0 for an agent."},
    {"owner", "The uid that the command must have."},
    {"readable", "With scratch: the paths that it was granted."},
    {"filter", "A seccomp program in base64url. Null if the caller's own will do."},
    {"read_only_git_config", "A repository that it may write has a configuration that it may not."},
    {"proxy_port", "On 127.0.0.1, if the sandbox needs the proxy."},
    {"proxy_network", "The cookie of the network namespace that the proxy is in."},
    {"network_file", "The namespace to join. Not for an agent."},
    {"placeholders", "Of its secrets, by variable."},
    {"trust_dir", "The folder with the certificate of its authority."},
    {"pin_dir", "Only on admin.sock."})

inline constexpr Operation<LaunchRequest, LaunchTicket> kLaunch{
    "POST", "/v1/sandboxes/{name}/launch", "launch",
    "What capfence exec needs in order to enter a sandbox"};

}  // namespace capfence::protocol
