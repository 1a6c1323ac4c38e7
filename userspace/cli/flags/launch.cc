#include "cli/flags/launch.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <map>

#include "base/inside.h"
#include "base/text.h"
#include "cli/agents/setup.h"
#include "cli/flags/env.h"
#include "client/call.h"
#include "graph/crypto.h"
#include "policy/scope.h"
#include "protocol/secrets.h"

namespace capfence::cli {
namespace {

// By variable.
Result<std::map<std::string, Words>> HostsOf(const Words& env_secrets) {
  std::map<std::string, Words> hosts;
  for (const std::string& text : env_secrets) {
    const size_t equals = text.find('=');
    if (equals == std::string::npos || equals == 0)
      return Fail(Code::kBadRequest, "--env-secret takes VAR=HOST[:PORT]");
    hosts[text.substr(0, equals)].push_back(Escape(text.substr(equals + 1)));
  }
  return hosts;
}

// That of --env or --env-file wins over ours.
std::string ValueOf(const std::string& variable, const launch::Variables& chosen) {
  std::string value = launch::Variable(variable.c_str());
  for (const auto& [name, text] : chosen) value = name == variable ? text : value;
  return value;
}

Result<std::string> AddTemporarySecret(const v1::Client& client, const std::string& variable,
                                       const Words& hosts, std::string value) {
  constexpr size_t kLongestStem = 48;
  std::string name =
      fmt::format("env-{}-{:08x}", boost::to_lower_copy(variable.substr(0, kLongestStem)),
                  RandomNumber() >> 32);
  const auto added = Call(client, protocol::kAddSecret,
                          {{{Escape(name)}, std::move(value)}, hosts, Escape(variable), true});
  if (added) return name;
  if (added.error().code != Code::kBadRequest && added.error().code != Code::kBadScope)
    return Failure(added.error());
  return Fail(added.error().code, "cannot make a secret of {}: {}", Printable(variable),
              added.error().detail);
}

// Inside a sandbox the variable has a placeholder, so there only the secrets that it holds count.
Result<> AddEnvSecrets(const v1::Client& client, const Words& env_secrets, const launch::Plan& plan,
                       Words& secrets) {
  CF_ASSIGN(const auto hosts_of, HostsOf(env_secrets));
  if (hosts_of.empty()) return {};
  CF_ASSIGN(const auto stored, Call(client, protocol::kListSecrets));
  const bool is_inside = IsInSandbox();
  for (const auto& [variable, hosts] : hosts_of) {
    Words candidates;
    for (const protocol::Secret& secret : stored.secrets) {
      if (secret.env == variable && (is_inside || !secret.temporary) &&
          secret.name.find('@') == std::string::npos)
        candidates.push_back(secret.name);
    }
    if (std::ranges::find_first_of(secrets, candidates) != secrets.end()) continue;
    if (std::string value = is_inside ? "" : ValueOf(variable, plan.variables); !value.empty()) {
      CF_ASSIGN(secrets.emplace_back(),
                AddTemporarySecret(client, variable, hosts, std::move(value)));
    } else if (candidates.size() > 1) {
      return Fail(Code::kBadRequest, "the secrets {} all set {}: choose one with --secret",
                  Join(candidates), Printable(variable));
    } else {
      secrets.insert(secrets.end(), candidates.begin(), candidates.end());
    }
  }
  return {};
}

}  // namespace

Options LaunchOptions(LaunchFlags& flags) {
  return {
      {"--user", "USER[:GROUP]", &flags.user,
       "Run as this name or number (default: the invoking user)"},
      {"--keep-fd", "N", &flags.keep_fds, "Hand over this descriptor, besides 0, 1 and 2"},
      {"--env", "NAME[=VALUE]", &flags.env, "Pass on this variable, or set it"},
      {"--env-file", "FILE", &flags.env_files,
       "Set the variables of this file, one NAME=VALUE on each line"},
      {"--keep-env", "", &flags.keep_env, "Pass on every variable, keys included"},
  };
}

Options RunOnlyOptions(LaunchFlags& flags) {
  return {
      {"--env-secret", "VAR=HOST", &flags.env_secrets,
       "Make this variable a secret for that host, or use the stored one that sets it"},
      {"--publish", "[HOST_PORT:]PORT", &flags.publish,
       "Give it a private network, and show this port on the host's loopback"},
      {"--agent", "NAME", &flags.agent,
       "Tell this agent of denials, and let it ask: claude-code, codex or gemini"},
  };
}

Result<launch::PublishedPort> ParsePublishedPort(std::string_view text) {
  const size_t colon = text.find(':');
  const uint64_t on_host = ParseUnsigned(text.substr(0, colon)).value_or(0);
  const uint64_t inside = ParseUnsigned(text.substr(colon + 1)).value_or(0);
  if (std::min(on_host, inside) == 0 || std::max(on_host, inside) > UINT16_MAX)
    return Fail(Code::kBadRequest,
                "--publish takes PORT or HOST_PORT:PORT, each from 1 to 65535, not {}",
                Quote(text));
  return launch::PublishedPort{static_cast<uint16_t>(on_host), static_cast<uint16_t>(inside)};
}

Result<launch::Plan> StartPlan(const LaunchFlags& flags) {
  if (HostOfGuest())
    return Fail(Code::kBadRequest, "a microVM's guest cannot start tasks on its host");
  launch::Plan plan{.command = flags.command,
                    .user_is_chosen = !flags.user.empty(),
                    .keep_environment = flags.keep_env};
  CF_ASSIGN(plan.variables, ReadVariables(flags.env_files, flags.env, flags.exact_paths));
  for (const std::string& text : flags.publish) {
    CF_ASSIGN(plan.published.emplace_back(), ParsePublishedPort(text));
  }

  for (const uint64_t fd : flags.keep_fds) {
    if (fd > INT_MAX || !launch::IsInherited(static_cast<int>(fd))) {
      return Fail(Code::kBadRequest,
                  "--keep-fd {}: that descriptor is not open (sudo closes all above 2)", fd);
    }
    plan.extra_descriptors.insert(static_cast<int>(fd));
  }
  // Inside a sandbox, SUDO_UID is only left over from the launch of that sandbox.
  if (!IsInSandbox() || !flags.user.empty()) {
    CF_ASSIGN(plan.user, launch::ChooseUser(flags.user));
  }

  return plan;
}

Result<> AddGrantsOfLaunch(const v1::Client& client, const LaunchFlags& flags, launch::Plan& plan,
                           protocol::CreateRequest& request) {
  for (const launch::PublishedPort& port : plan.published) {
    request.private_net = true;
    request.grants.push_back(fmt::format("net:bind=127.0.0.1:{}", port.on_host));
  }
  if (!flags.agent.empty()) {
    request.scratch = true;
    CF_ASSIGN(const AgentSetup setup, PrepareAgent(flags.agent, plan.user));
    plan.before_exec = setup.inside;
    for (const std::string& path : setup.readable)
      request.optional_grants.push_back("fs:read=" + PathScopeText(path));
    request.optional_grants.push_back("fs:exec=" + PathScopeText(OwnProgram()));
  }
  return AddEnvSecrets(client, flags.env_secrets, plan, request.secrets);
}

}  // namespace capfence::cli
