#include "graph/secrets.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>

#include <utility>
#include "base/text.h"
#include "graph/verdict.h"
#include "policy/scope_text.h"

namespace capfence {
namespace {

constexpr size_t kMostHosts = 16;

Result<Scope> ParseSecretHost(const std::string& text) {
  const auto bad = [&](std::string_view cause) {
    return Fail(Code::kBadScope, "bad host {}: {}", Quote(text), cause);
  };
  if (text.find('/') != std::string::npos)
    return bad("write only HOST or HOST:PORT, with no scheme or path");
  if (!LooksLikeHost(text))
    return bad("a secret needs a host name for its certificate, not an address");
  Result<HostScope> host = ParseHost(text);
  if (!host) return bad(host.error().detail);
  if (host->name.empty()) return bad("a secret can't be for every host");
  if (host->name == kLocalhost && !host->beneath)
    return bad("localhost means an address, so give the server a name in /etc/hosts");
  if (text.find(':') == std::string::npos) host->first_port = host->last_port = kHttpsPort;
  if (host->first_port != host->last_port) return bad("it takes one port");
  return std::move(*host);
}

Result<std::string> VariableOf(const NewSecret& request) {
  constexpr std::string_view kCharacters =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789";
  constexpr size_t kLongestVariable = 128;
  std::string variable = boost::to_upper_copy(request.name, std::locale::classic());
  std::ranges::replace_if(variable, [](char c) { return c == '-' || c == '.'; }, '_');
  if (variable.find_first_of("0123456789") == 0) variable.insert(0, "_");
  variable = request.variable.value_or(variable);
  if (!variable.empty() && variable.size() <= kLongestVariable &&
      variable.find_first_of("0123456789") != 0 &&
      variable.find_first_not_of(kCharacters) == std::string::npos) {
    return variable;
  }
  // It isn't quoted, since NAME=VALUE is a likely mistake.
  return Fail(Code::kBadRequest,
              "a variable's name has 1 to {} letters, digits and _, and doesn't start with a digit",
              kLongestVariable);
}

Change ChangeOf(const Graph& graph, ChangeKind kind, const Principal& actor, const Secret& secret) {
  Change change = graph.NewChange(kind, actor);
  change.facts = {{"secret", secret.name},
                  {"hosts", FormatScopes(secret.hosts)},
                  {"secret_version", secret.version}};
  if (secret.owner != 0) change.facts.push_back({"owner", secret.owner});
  return change;
}

// The live rules of net:http that the sandbox holds for this host.
std::vector<Scope> RulesFor(const Graph& graph, const Sandbox& sandbox, const HostScope& host,
                            BootTime now) {
  std::vector<Scope> rules;
  for (const Capability* held : graph.HeldBy(sandbox.id)) {
    if (held->cls != Class::kNetHttp || held->revoked() || held->expired(now) || !held->delegable)
      continue;
    std::ranges::copy(Intersect(held->scopes, {{HttpScope{.host = host}}}).allow,
                      std::back_inserter(rules));
  }
  return rules;
}

void AddWayToHost(const Graph& graph, const Sandbox* parent, const Scope& host,
                  std::vector<Grant>& grants, BootTime now) {
  const auto is_rule_for_host = [&](const Grant& grant) {
    return grant.cls == Class::kNetHttp && Overlap(*HostOf(grant.scope), host);
  };
  if (std::ranges::any_of(grants, is_rule_for_host)) return;
  const bool may_connect =
      parent == nullptr || Judge(graph, *parent, Class::kNetConnect, host, false, now).allowed();
  const std::vector<Scope> rules =
      may_connect ? std::vector<Scope>() : RulesFor(graph, *parent, *HostOf(host), now);
  for (const Scope& rule : rules) grants.push_back({Class::kNetHttp, rule});
  if (rules.empty()) grants.push_back({Class::kNetConnect, host});
}

}  // namespace

Result<Change> PlanAddSecret(const Graph& graph, const Vault& vault, const Principal& actor,
                             const NewSecret& request, BootTime now) {
  CF_TRY(CheckName("secret", request.name));
  if (request.hosts.empty() || request.hosts.size() > kMostHosts)
    return Fail(Code::kBadRequest, "a secret has 1 to {} hosts", kMostHosts);
  Secret secret{.name = request.name,
                .id = RandomNumber(),
                .added_at = graph.fence() + 1,
                .changed_at = FormatTime(now),
                .owner = actor.owner(),
                .ends_with = request.ends_with};
  for (const std::string& text : request.hosts) {
    CF_ASSIGN(secret.hosts.emplace_back(), ParseSecretHost(text));
  }
  secret.hosts = MakeScopeSet(Class::kNetConnect, secret.hosts, {}).allow;
  CF_ASSIGN(secret.variable, VariableOf(request));
  CF_TRY(CheckSecretValue(request.value));
  if (graph.FindSecret(request.name, secret.owner)) {
    return Fail(Code::kNameTaken, "there is already a secret {}: rotate it to give it a new value",
                Quote(request.name));
  }
  if (graph.secrets().size() >= kMostSecrets)
    return Fail(Code::kLimit, "there are already {} secrets", kMostSecrets);
  const auto is_same_users = [&](const auto& other) { return other.second.owner == secret.owner; };
  if (secret.owner != 0 &&
      std::cmp_greater_equal(std::ranges::count_if(graph.secrets(), is_same_users),
                             kMostSecretsOfUser))
    return Fail(Code::kLimit, "a user has at most {} secrets", kMostSecretsOfUser);
  secret.prefix = PublicPrefixOf(request.value);
  secret.length = request.value.size();
  secret.sealed = vault.Seal(secret, request.value);
  Change change = ChangeOf(graph, ChangeKind::kAddSecret, actor, secret);
  change.secret = std::move(secret);
  return change;
}

Result<Change> PlanRotateSecret(const Graph& graph, const Vault& vault, const Principal& actor,
                                std::string_view name, std::string_view value, BootTime now) {
  CF_ASSIGN(const Secret* known, graph.FindSecret(name, actor.owner()));
  CF_TRY(CheckSecretValue(value));
  Secret secret = *known;
  secret.sealed = vault.Seal(secret, value);
  secret.changed_at = FormatTime(now);
  ++secret.version;
  Change change = ChangeOf(graph, ChangeKind::kRotateSecret, actor, secret);
  change.secret = std::move(secret);
  return change;
}

Result<Change> PlanRemoveSecret(const Graph& graph, const Principal& actor, std::string_view name) {
  CF_ASSIGN(const Secret* secret, graph.FindSecret(name, actor.owner()));
  Change change = ChangeOf(graph, ChangeKind::kRemoveSecret, actor, *secret);
  change.only_restricts = true;
  change.removed_secret = secret->key();
  std::vector<CapabilityId> users;
  for (const Capability* user : graph.UsersOf(*secret)) users.push_back(user->id);
  change.revoked = graph.Unrevoked(std::move(users));
  change.facts.push_back({"revoked", change.revoked.size()});
  return change;
}

Result<> AddGrantsOfSecrets(const Graph& graph, uint32_t owner, const Sandbox* parent,
                            const std::vector<std::string>& names, std::vector<Grant>& grants,
                            BootTime now) {
  if (names.empty()) return {};
  if (names.size() > kMostSecretsOfSandbox)
    return Fail(Code::kLimit, "a sandbox holds at most {} secrets", kMostSecretsOfSandbox);
  const std::vector<const Secret*> of_parent =
      parent != nullptr ? SecretsOf(graph, *parent, Holding::kLiveOrDead, now)
                        : std::vector<const Secret*>();
  std::map<std::string, std::string> by_variable;
  for (const std::string& name : names) {
    CF_TRY(CheckName("secret", name));
    // An agent learns nothing of the secrets that it doesn't hold: not even whether they exist.
    if (parent != nullptr && std::ranges::count(of_parent, name, &Secret::name) == 0)
      return Fail(Code::kScopeExceeds, "sandbox {} holds no secret {}", parent->name, Quote(name));
    CF_ASSIGN(const Secret* secret, graph.FindSecret(name, owner));
    if (const std::string& first = by_variable.emplace(secret->variable, name).first->second;
        first != name)
      return Fail(Code::kBadRequest, "the secrets {} and {} both set {}", first, name,
                  secret->variable);
    grants.push_back({Class::kSecretUse, SecretScope{name}});
    for (const Scope& host : secret->hosts) AddWayToHost(graph, parent, host, grants, now);
  }
  return {};
}

Result<> CheckSecretsIn(const Graph& graph, const Sandbox& holder,
                        std::span<const Capability> added) {
  std::set<const Secret*> held;
  for (const Capability& capability : added) {
    if (capability.cls != Class::kSecretUse) continue;
    for (const Scope& scope : capability.scopes.allow) {
      const std::string& name = std::get<SecretScope>(scope).name;
      if (name.empty())
        return Fail(Code::kBadScope, "only a policy can allow the secret *: name each one");
      CF_ASSIGN(const Secret* secret, graph.FindSecret(name, holder.owner));
      held.insert(secret);
    }
  }
  if (held.empty()) return {};
  for (const Secret* secret : SecretsOf(graph, holder, Holding::kLive, BootNow()))
    held.insert(secret);
  if (held.size() <= kMostSecretsOfSandbox) return {};
  return Fail(Code::kLimit, "a sandbox holds at most {} secrets", kMostSecretsOfSandbox);
}

}  // namespace capfence
