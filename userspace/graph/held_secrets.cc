#include "graph/held_secrets.h"

#include <algorithm>

namespace capfence {

std::vector<const Secret*> SecretsOf(const Graph& graph, const Sandbox& sandbox, Holding holding,
                                     BootTime now) {
  const auto is_live = [&](const Capability* held) {
    return !held->revoked() && !held->expired(now);
  };
  std::vector<const Capability*> uses = graph.HeldBy(sandbox.id);
  std::erase_if(uses, [&](const Capability* held) {
    return held->cls != Class::kSecretUse || (holding == Holding::kLive && !is_live(held));
  });
  std::ranges::sort(uses, std::greater(), [&](const Capability* held) {
    return std::pair(is_live(held), held->created_at);
  });
  std::vector<const Secret*> secrets;
  for (const Capability* held : uses) {
    for (const Scope& scope : held->scopes.allow) {
      const Secret* secret =
          graph.FindSecret(std::get<SecretScope>(scope).name, sandbox.owner).value_or(nullptr);
      // A capability from before it was added was for an earlier secret of that name.
      if (secret != nullptr && held->revoked_at > secret->added_at &&
          Contains(held->scopes, scope) && std::ranges::count(secrets, secret) == 0 &&
          secrets.size() < kMostSecretsOfSandbox) {
        secrets.push_back(secret);
      }
    }
  }
  return secrets;
}

std::vector<const Secret*> SecretsFor(const Graph& graph, const Sandbox& sandbox,
                                      const HostScope& host, BootTime now) {
  std::vector<const Secret*> secrets = SecretsOf(graph, sandbox, Holding::kLiveOrDead, now);
  std::erase_if(secrets, [&](const Secret* secret) { return !Contains({secret->hosts}, host); });
  return secrets;
}

bool NeedsAuthority(const Graph& graph, const Sandbox& sandbox) {
  const auto is_inspected = [](const Capability* held) {
    return held->cls == Class::kSecretUse || held->cls == Class::kNetHttp;
  };
  for (const Sandbox* at = &sandbox; at != nullptr; at = graph.ParentOf(*at)) {
    if (std::ranges::any_of(graph.HeldBy(at->id), is_inspected)) return true;
  }
  return false;
}

}  // namespace capfence
