#include "graph/grants.h"

#include <algorithm>

#include "base/text.h"
#include "graph/secrets.h"
#include "graph/token.h"
#include "graph/users.h"

namespace capfence {
namespace {

Result<> CheckPrerequisites(const Sandbox& holder, const EffectivePolicy& effective, Class cls,
                            BootTime now) {
  const std::vector<std::string> missing = NamesOf(effective.MissingPrerequisites(cls, now));
  if (missing.empty()) return {};
  return MakeFailure(
      Code::kPrerequisiteMissing,
      fmt::format("under epoch {}, {} requires {}, which sandbox {} cannot use: grant that first",
                  holder.epoch, NameOf(cls), ListNames(missing), holder.name),
      {{"missing", missing}});
}

Result<> CheckRoom(const Graph& graph, const Sandbox& holder, std::span<const Capability> added) {
  const Limits& limits = graph.limits();
  size_t scopes = 0;
  for (const Capability& capability : added) {
    // A tree that may be written has any number of read-only paths, which nobody has typed.
    const auto is_read_only_path = [&](const Scope& scope) {
      return capability.cls == Class::kFsWrite && std::holds_alternative<PathScope>(scope);
    };
    // Nor has anybody typed those of base, which may be passed on whole.
    const size_t allowed = capability.scopes.allow.size();
    const Capability* parent = graph.FindCapability(capability.parent).value_or(nullptr);
    const bool is_whole = parent != nullptr && allowed > limits.scopes_per_capability &&
                          allowed <= parent->scopes.allow.size();
    const size_t of_base = capability.from_base || is_whole ? allowed - 1 : 0;
    CF_TRY(CheckScopeCount(
        limits, capability.scope_count() - of_base -
                    std::ranges::count_if(capability.scopes.exclude, is_read_only_path)));
    if (capability.depth > limits.depth) {
      return Fail(Code::kLimit, "delegation goes at most {} deep", limits.depth);
    }
    scopes += capability.scope_count();
  }
  if (graph.LiveScopesOf(holder.id) + scopes > limits.scopes_per_sandbox) {
    return Fail(Code::kLimit, "sandbox {} would hold more than {} scopes", holder.name,
                limits.scopes_per_sandbox);
  }
  if (graph.live_scopes() + scopes > limits.scopes) {
    return Fail(Code::kLimit, "the host would hold more than {} scopes", limits.scopes);
  }
  return {};
}

}  // namespace

Result<> CheckScopeCount(const Limits& limits, size_t count) {
  if (count <= limits.scopes_per_capability) return {};
  return Fail(Code::kLimit, "a capability has at most {} scopes and exceptions, not {}",
              limits.scopes_per_capability, count);
}

Result<std::vector<Scope>> ParseExceptions(Class cls, const Terms& terms,
                                           const std::vector<Scope>& allow) {
  std::vector<Scope> exceptions;
  for (const std::string& text : terms.except) {
    CF_TRY(CheckUnexpanded(text));
    CF_ASSIGN(const auto spellings, ParseScopes(cls, {text}, Use::kExclude, terms.resolve));
    if (Relevant(MakeScopeSet(cls, {}, spellings).exclude, allow).empty()) {
      return Fail(Code::kBadScope, "the exception {} fits no grant: it is outside {}", Quote(text),
                  ListNames(FormatScopes(allow)));
    }
    exceptions.insert(exceptions.end(), spellings.begin(), spellings.end());
  }
  return exceptions;
}

Result<std::vector<Scope>> ParseScopes(Class cls, const std::vector<std::string>& texts, Use use,
                                       const LinkFollower& resolve) {
  if (!TakesScope(cls) && !texts.empty()) {
    return Fail(Code::kBadScope, "{} takes no scope and no exception", NameOf(cls));
  }
  std::vector<Scope> scopes;
  for (const std::string& text : texts) {
    CF_ASSIGN(Scope scope, ParseScope(cls, text, use));
    for (Scope& one : WithLoopbackForLocalhost(std::move(scope)))
      CF_TRY(AddResolved(std::move(one), use, resolve, scopes));
  }
  return scopes;
}

std::vector<Scope> Relevant(std::vector<Scope> exceptions, const std::vector<Scope>& allow) {
  const bool has_paths = HasPaths(allow);
  std::erase_if(exceptions, [&](const Scope& exception) {
    if (std::holds_alternative<NameScope>(exception)) return !has_paths;
    return std::ranges::none_of(allow, std::bind_front(Overlap, std::cref(exception)));
  });
  return exceptions;
}

Capability NewCapability(const Graph& graph, const Sandbox& holder, const Capability* parent,
                         Class cls, ScopeSet scopes, const Terms& terms, BootTime now) {
  Capability capability{.id = terms.id,
                        .holder = holder.id,
                        .cls = cls,
                        .scopes = std::move(scopes),
                        .expires = terms.ttl ? now + terms.ttl->count() : kNever,
                        .delegable = terms.delegable,
                        .created_at = graph.fence() + 1};
  while (capability.id == 0 || graph.capabilities().contains(capability.id)) {
    capability.id = RandomNumber();
  }
  if (parent != nullptr) {
    capability.parent = parent->id;
    capability.origin = parent->origin;
    // Narrowing / to /dev/sda would otherwise reach what the parent can't.
    capability.names_files = parent->names_files &&
                             std::ranges::all_of(capability.scopes.allow, [&](const Scope& scope) {
                               return std::ranges::count(parent->scopes.allow, scope) > 0;
                             });
    capability.depth = parent->depth + 1;
    capability.expires = std::min(capability.expires, parent->expires);
  }
  capability.link = LinkOf(capability, parent != nullptr ? parent->link : Digest{});
  return capability;
}

Result<> CheckNotStale(const Graph& graph, Class cls, EpochNumber epoch, const Sandbox& sandbox) {
  if (!graph.epochs().Stale(epoch, sandbox.group)[IndexOf(cls)]) return {};
  return MakeFailure(Code::kStaleEpoch,
                     fmt::format("{} is stale under epoch {} for group {}, since a later epoch "
                                 "narrows it: use a sandbox of epoch {}, or rebind one to it",
                                 NameOf(cls), epoch, sandbox.group, graph.epochs().Latest().number),
                     {{"epoch", epoch}});
}

Result<> CheckAllowed(const Sandbox& holder, const EffectivePolicy& effective, Class cls,
                      const ScopeSet& scopes) {
  if (!(*effective.ceiling)[cls].allowed) {
    return Fail(Code::kClassNotAllowed, "epoch {} does not allow {} for group {}", holder.epoch,
                NameOf(cls), holder.group);
  }
  if (!effective.AllowsSome(cls, scopes)) {
    return Fail(Code::kClassNotAllowed, "epoch {} allows group {} no {} within {}", holder.epoch,
                holder.group, NameOf(cls), ListNames(FormatScopes(scopes.allow)));
  }
  return {};
}

Result<> CheckGrantable(const Graph& graph, const Sandbox& holder,
                        std::span<const Capability> added, BootTime now, size_t asked_for) {
  const EffectivePolicy effective = EffectivePolicyOf(graph, holder, added);
  for (const Capability& capability : added.first(asked_for)) {
    if (IsEmpty(capability.scopes)) {
      return Fail(Code::kBadScope, "the exceptions leave nothing of {}",
                  ListNames(FormatScopes(capability.scopes.allow)));
    }
    CF_TRY(CheckNotStale(graph, capability.cls, holder.epoch, holder));
    CF_TRY(CheckAllowed(holder, effective, capability.cls, capability.scopes));
  }
  for (const Capability& capability : added.first(asked_for)) {
    CF_TRY(CheckPrerequisites(holder, effective, capability.cls, now));
  }
  CF_TRY(CheckSecretsIn(graph, holder, added));
  CF_TRY(CheckUserRoom(graph, holder, added));
  return CheckRoom(graph, holder, added);
}

std::vector<Fact> FactsOf(const Capability& capability, const Sandbox& holder, bool with_scopes) {
  const ScopeSet none;
  const ScopeSet& scopes = with_scopes ? capability.scopes : none;
  std::vector<Fact> facts = FactsOf(holder);
  Extend(facts, {{"capability", FormatCapabilityId(capability.id)},
                 {"class", std::string(NameOf(capability.cls))},
                 {"scopes", FormatScopes(scopes.allow)},
                 {"except", FormatScopes(scopes.exclude)}});
  if (capability.parent != 0) facts.push_back({"parent", FormatCapabilityId(capability.parent)});
  if (capability.leased()) facts.push_back({"origin", capability.origin.text()});
  if (capability.expires != kNever) facts.push_back({"expires", FormatTime(capability.expires)});
  return facts;
}

Result<Change> PlanMint(const Graph& graph, const Principal& actor, const Sandbox& holder,
                        Class cls, const std::vector<std::string>& scopes, const Terms& terms,
                        BootTime now) {
  if (TakesScope(cls) && scopes.empty()) {
    return Fail(Code::kBadScope, "{} needs at least one scope", NameOf(cls));
  }
  CF_TRY(CheckOwnersGroup(graph, actor, holder));
  CF_TRY(CheckScopeCount(graph.limits(), scopes.size() + terms.except.size()));
  CF_ASSIGN(std::vector<Scope> allow, ParseScopes(cls, scopes, Use::kAllow, terms.resolve));
  CF_ASSIGN(std::vector<Scope> exclude, ParseExceptions(cls, terms, allow));
  ScopeSet set =
      TakesScope(cls) ? MakeScopeSet(cls, std::move(allow), std::move(exclude)) : Everything(cls);

  Change change = graph.NewChange(ChangeKind::kMint, actor);
  change.minted.push_back(NewCapability(graph, holder, nullptr, cls, std::move(set), terms, now));
  CF_TRY(CheckGrantable(graph, holder, change.minted, now));
  change.facts = FactsOf(change.minted.front(), holder);
  return change;
}

Change PlanRevoke(const Graph& graph, const Principal& actor, const Capability& capability) {
  Change change = graph.NewChange(ChangeKind::kRevoke, actor);
  change.only_restricts = true;
  change.revoked = graph.Unrevoked({capability.id});
  change.facts = FactsOf(capability, graph.HolderOf(capability));
  change.facts.push_back({"revoked", change.revoked.size()});
  return change;
}

}  // namespace capfence
