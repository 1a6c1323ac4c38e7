#include "graph/containers.h"

#include <algorithm>

#include "base/text.h"
#include "policy/built_in_profiles.h"

namespace capfence {
namespace {

struct RulesInForce {
  ContainerRules rules;
  std::string table = "[containers]";

  Result<> Require(std::string_view kind, const std::string& name, std::string_view key,
                   const std::vector<std::string>& listed) const {
    if (IsListed(name, listed)) return {};
    return Fail(Code::kForbidden,
                "a container may not choose the {} {}: the operator must list it in `{}`, under {} "
                "in the policy",
                kind, Quote(name), key, table);
  }
};

RulesInForce RulesFor(const Graph& graph, const NewContainer& container) {
  const auto& all = graph.epochs().Latest().policy.containers;
  if (const auto own = all.find(container.kubernetes_namespace.value_or("")); own != all.end())
    return {own->second, fmt::format("[containers.namespaces.{}]", own->first)};
  const auto others = all.find(kOtherContainers);
  return {others != all.end() ? others->second : ContainerRules()};
}

// An engine's own id is cut short as `podman ps` shows it.
std::optional<std::string> NameFor(const std::string& id) {
  constexpr size_t kEnginesLength = 64;
  constexpr size_t kShort = 12;
  const std::string name = id.size() == kEnginesLength ? id.substr(0, kShort) : id;
  return CheckName("sandbox", name) ? std::optional(name) : std::nullopt;
}

Result<> AddGrantText(const std::string& text, ContainerSandbox& made) {
  CF_ASSIGN(made.sandbox.grants.emplace_back(), ParseGrant(text));
  return {};
}

// The image has the programs, the home and the environment, and the volumes are the files. So those
// keys mean nothing here. Any other that it can't apply might be a restriction.
Result<> ApplySetting(const std::string& profile, const ProfileSetting& setting,
                      std::vector<std::string>& profiles, ContainerSandbox& made) {
  constexpr std::string_view kOfHost[] = {"agent",   "env",  "env_file", "env_secret",
                                          "home",    "rw",   "keep_env", "nested",
                                          "scratch", "tool", "workdir",  "private_net"};
  const auto& [key, value] = setting;
  if (key == "grant") return AddGrantText(value, made);
  if (key == "connect" || key == "http") return AddGrantText("net:" + key + "=" + value, made);
  Terms& terms = made.sandbox.terms;
  if (key == "profile") {
    if (std::ranges::count(profiles, value) == 0) profiles.push_back(value);
  } else if (key == "secret") {
    made.sandbox.secrets.push_back(value);
  } else if (key == "except") {
    terms.except.push_back(value);
  } else if (key == "ttl") {
    CF_ASSIGN(const auto ttl, ParseDuration(value));
    terms.ttl = std::min(ttl, terms.ttl.value_or(ttl));
  } else if (key == "no_delegate") {
    terms.delegable = false;
  } else if (key == "no_base") {
    made.base = false;
  } else if (key == "ro") {
    if (const Result<PathScope> path = MakePathScope(value)) made.read_only.emplace_back(*path);
  } else if (std::ranges::count(kOfHost, key) == 0) {
    return Fail(Code::kBadRequest, "profile {} has {}, which a container can't take from it",
                Quote(profile), key);
  }
  return {};
}

Result<> ApplyProfiles(const Epoch& epoch, std::vector<std::string> names, ContainerSandbox& made) {
  for (size_t i = 0; i < names.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows.
    const std::string name = names[i];
    ProfileSettings settings;
    if (const auto grants = epoch.policy.FindProfile(name)) {
      std::ranges::copy(*grants, std::back_inserter(made.sandbox.grants));
      const auto more = epoch.policy.profile_settings.find(name);
      if (more != epoch.policy.profile_settings.end()) settings = more->second;
    } else if (const BuiltInProfile* built_in = FindBuiltInProfile(name)) {
      CF_ASSIGN(settings, ParseProfile(built_in->name, built_in->text));
    } else {
      return Fail(Code::kNotFound, "epoch {} has no profile {}: `capfence profile list` has them",
                  epoch.number, Quote(name));
    }
    for (const ProfileSetting& setting : settings) CF_TRY(ApplySetting(name, setting, names, made));
  }
  return {};
}

Result<> CheckSecrets(const RulesInForce& in_force, const NewSandbox& sandbox) {
  std::vector<std::string> names = sandbox.secrets;
  for (const Grant& grant : sandbox.grants) {
    if (grant.cls == Class::kSecretUse) names.push_back(FormatScope(grant.scope));
  }
  for (const std::string& name : names)
    CF_TRY(in_force.Require("secret", name, "secrets", in_force.rules.secrets));
  return {};
}

// The ceiling bounds each at its use, so one that it leaves out doesn't keep the container from
// starting. The root is granted only so that parts of it can be passed on.
void GrantVolumes(const NewContainer& container, std::vector<Grant>& implied) {
  std::vector<Scope> writable = container.read_write;
  writable.emplace_back(container.root);
  for (const auto* volumes : {&container.read_only, &std::as_const(writable)}) {
    for (const Scope& path : *volumes)
      implied.insert(implied.end(), {{Class::kFsRead, path}, {Class::kFsExec, path}});
  }
  for (const Scope& path : writable) implied.push_back({Class::kFsWrite, path});
  for (const Scope& path : container.sockets) implied.push_back({Class::kUnixConnect, path});
}

}  // namespace

Result<const Sandbox*> FindSandboxFor(const Graph& graph, const NewContainer& container) {
  const ContainerWishes& wishes = container.wishes;
  const std::string name = wishes.sandbox.value_or("");
  if (wishes.group || !wishes.profiles.empty() || !wishes.connect.empty() ||
      !wishes.secrets.empty()) {
    return Fail(
        Code::kBadRequest,
        "io.capfence.sandbox takes no other annotation of capfence's: give the sandbox what "
        "it needs with `capfence grant`");
  }
  const RulesInForce in_force = RulesFor(graph, container);
  CF_TRY(in_force.Require("sandbox", name, "sandboxes", in_force.rules.sandboxes));
  CF_ASSIGN(const Sandbox* sandbox, FindSandbox(graph, Principal::Operator(), name));
  const Sandbox& top = RootOf(graph, *sandbox);
  if (top.owner == 0 && !top.nested && top.network == 0 && !top.resources.any()) return sandbox;
  return Fail(
      Code::kBadRequest,
      "a container can't join sandbox {}, which is a user's, or has --nested, --private-net "
      "or a quota. The engine gives a container its network and its quotas",
      sandbox->name);
}

Result<ContainerSandbox> DescribeSandboxFor(const Graph& graph, const NewContainer& container) {
  const ContainerWishes& wishes = container.wishes;
  const Epoch& epoch = graph.epochs().Latest();
  const RulesInForce in_force = RulesFor(graph, container);
  const std::string group = wishes.group.value_or(in_force.rules.group);
  if (group != in_force.rules.group) {
    CF_TRY(in_force.Require("group", group, "groups", in_force.rules.groups));
    // A star must not lead to the ceiling of the groups that the policy lacks.
    if (group != kDefaultGroup && !epoch.policy.groups.contains(group))
      return Fail(Code::kNotFound, "epoch {} has no group {}", epoch.number, Quote(group));
  }
  ContainerSandbox made;
  made.sandbox.name = NameFor(container.id);
  made.sandbox.group = group;
  made.sandbox.secrets = wishes.secrets;
  for (const std::string& scope : wishes.connect)
    CF_TRY(AddGrantText("net:connect=" + scope, made));
  CF_TRY(ApplyProfiles(epoch, wishes.profiles, made));
  CF_TRY(CheckSecrets(in_force, made.sandbox));
  GrantVolumes(container, made.sandbox.implied);
  return made;
}

Result<> CheckContainerRoot(const Graph& graph, EpochNumber epoch, std::string_view group,
                            const PathScope& root) {
  const Ceiling& ceiling = graph.epochs().At(epoch).policy.CeilingFor(group);
  for (const Class cls : {Class::kFsRead, Class::kFsWrite, Class::kFsExec, Class::kUnixConnect}) {
    for (const Scope& denied : ceiling[cls].scopes.exclude) {
      const auto* place = std::get_if<PathScope>(&denied);
      if (place == nullptr || !IsWithin(place->path, root.path)) continue;
      return Fail(Code::kForbidden, "the container's root, {}, holds {}, which the policy denies",
                  Quote(root.path), Quote(place->path));
    }
  }
  return {};
}

Change PlanStartContainer(const Graph& graph, const Principal& actor, const Sandbox& sandbox,
                          std::string_view id, int pid, const std::optional<ProcessId>& ends_with) {
  Change change = graph.NewChange(ChangeKind::kStartContainer, actor);
  change.sandboxes.push_back(sandbox);
  if (ends_with) change.sandboxes.back().ends_with = ends_with;
  change.facts = FactsOf(sandbox);
  change.facts.push_back({"container", Escape(id)});
  change.facts.push_back({"pid", static_cast<uint64_t>(pid)});
  return change;
}

}  // namespace capfence
