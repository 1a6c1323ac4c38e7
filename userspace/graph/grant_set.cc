#include "graph/grant_set.h"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "base/text.h"
#include "graph/delegation.h"
#include "graph/family.h"
#include "graph/secrets.h"
#include "graph/users.h"

namespace capfence {
namespace {

Result<std::vector<Grant>> CollectGrants(const Epoch& epoch, const GrantSet& request) {
  std::vector<Grant> grants;
  for (const std::string& name : request.profiles) {
    const auto found = epoch.policy.FindProfile(name);
    if (!found)
      return Fail(Code::kNotFound, "epoch {} has no profile {}: `capfence profile list` has them",
                  epoch.number, Quote(name));
    if (epoch.policy.profile_settings.contains(name)) {
      return Fail(Code::kBadRequest,
                  "profile {} has more than grants, so only the capfence command can apply it",
                  Quote(name));
    }
    grants.insert(grants.end(), found->begin(), found->end());
  }
  grants.insert(grants.end(), request.grants.begin(), request.grants.end());
  return grants;
}

using ScopesByClass = std::array<std::vector<Scope>, kClassCount>;

// An exception names no class, so it goes to every class that has a grant and can parse it. One
// that hides nothing is refused, since that mistake would go unseen. `granted` is resolved.
Result<ScopesByClass> ExceptionsByClass(const Terms& terms, const ScopesByClass& granted) {
  ScopesByClass exceptions;
  for (const std::string& text : terms.except) {
    CF_TRY(CheckUnexpanded(text));
    std::string cause = "nothing with a scope is granted";
    bool parsed = false;
    bool used = false;
    for (const Class cls : kAllClasses) {
      if (granted[IndexOf(cls)].empty() || !TakesScope(cls)) continue;
      const auto scope = ParseScope(cls, text, Use::kExclude);
      if (!scope && !parsed) cause = scope.error().detail;
      if (!scope) continue;
      parsed = true;
      cause = "it is outside all that is granted";
      std::vector<Scope> spellings;
      for (Scope& one : WithLoopbackForLocalhost(*scope))
        CF_TRY(AddResolved(std::move(one), Use::kExclude, terms.resolve, spellings));
      used = used ||
             !Relevant(MakeScopeSet(cls, {}, spellings).exclude, granted[IndexOf(cls)]).empty();
      std::ranges::move(spellings, std::back_inserter(exceptions[IndexOf(cls)]));
    }
    if (!used) {
      return Fail(Code::kBadScope, "the exception {} fits no grant: {}", Quote(text), cause);
    }
  }
  return exceptions;
}

Result<std::vector<Grant>> Resolved(std::vector<Grant> grants, const LinkFollower& resolve) {
  for (Grant& grant : grants) {
    std::vector<Scope> place;
    CF_TRY(AddResolved(grant.scope, Use::kAllow, resolve, place));
    grant.scope = std::move(place.front());
  }
  return grants;
}

// Its IPv6 address is only implied, since a policy or a parent may well have just the other.
void ExpandLocalhost(std::vector<Grant>& grants, std::vector<Grant>& implied) {
  for (Grant& grant : grants) {
    const std::vector<Scope> scopes = WithLoopbackForLocalhost(grant.scope);
    grant.scope = scopes.front();
    if (scopes.size() > 1) implied.push_back({grant.cls, scopes.back()});
  }
}

// Whether the grant is of this very path, or is a prefix such as `--rw file*` for `file`.
bool NamesSameFile(const Scope& path, const Scope& grant) {
  return std::get<PathScope>(path).path == std::get<PathScope>(grant).path;
}

// Makes the capabilities of a GrantSet, one after another.
class Gathering {
 public:
  Gathering(const Graph& graph, const Sandbox& sandbox, const ScopesByClass& exceptions,
            const ScopesByClass& left_out, const GrantSet& request, BootTime now)
      : graph_(graph),
        sandbox_(sandbox),
        exceptions_(exceptions),
        left_out_(left_out),
        request_(request),
        now_(now) {}

  // What is not `required` is left out if the parent can't give it.
  Result<> AddEach(const std::vector<Grant>& grants, const Terms& terms, bool required) {
    for (const auto& [cls, scope] : grants) {
      if (!seen_.emplace(cls, scope).second) continue;
      Result<> added =
          Add(cls, {scope}, terms, cls == Class::kFsWrite ? ReadOnlyIn(scope) : Paths());
      if (!added && required) return added;
    }
    return {};
  }

  void AddBase(const std::vector<Grant>& grants) {
    for (const Class cls : kAllClasses) {
      std::vector<Scope> allow;
      for (const Grant& grant : grants) {
        if (grant.cls == cls) allow.push_back(grant.scope);
      }
      if (!allow.empty()) AddOfBase(cls, allow);
    }
  }

  std::vector<Capability>& capabilities() { return capabilities_; }
  const SearchBudget& budget() const { return budget_; }

 private:
  using Paths = std::vector<Scope>;

  // The more specific grant wins, so one of that very path, or of something in it, may write.
  Paths ReadOnlyIn(const Scope& tree) const {
    Paths inside;
    std::ranges::copy_if(request_.read_only, std::back_inserter(inside), [&](const Scope& path) {
      return IsWithin(path, tree) && !NamesSameFile(path, tree);
    });
    if (std::ranges::count(request_.unsearched, tree) > 0)
      std::ranges::copy(request_.read_only_names, std::back_inserter(inside));
    return inside;
  }

  Result<> Add(Class cls, std::vector<Scope> allow, const Terms& terms, Paths exclude = {}) {
    exclude.insert(exclude.begin(), exceptions_[IndexOf(cls)].begin(),
                   exceptions_[IndexOf(cls)].end());
    for (const Scope& scope : left_out_[IndexOf(cls)]) {
      if (!IsEmpty({allow, {scope}})) exclude.push_back(scope);
    }
    ScopeSet scopes = MakeScopeSet(cls, std::move(allow), std::move(exclude));
    scopes.exclude = Relevant(scopes.exclude, scopes.allow);
    CF_ASSIGN(Capability capability,
              request_.giver != nullptr
                  ? DeriveFrom(graph_, *request_.giver, sandbox_, cls, scopes, terms, now_, budget_)
                  : Result<Capability>(
                        NewCapability(graph_, sandbox_, nullptr, cls, scopes, terms, now_)));
    capabilities_.push_back(std::move(capability));
    return {};
  }

  // A parent may hold its base in several pieces, or with exceptions that cover a whole scope.
  void AddOfBase(Class cls, const std::vector<Scope>& allow) {
    if (Add(cls, allow, {}) || allow.size() == 1 || !budget_.Check()) return;
    const auto middle = allow.begin() + std::ssize(allow) / 2;
    AddOfBase(cls, {allow.begin(), middle});
    AddOfBase(cls, {middle, allow.end()});
  }

  const Graph& graph_;
  const Sandbox& sandbox_;
  const ScopesByClass& exceptions_;
  const ScopesByClass& left_out_;
  const GrantSet& request_;
  BootTime now_;
  SearchBudget budget_;
  std::set<std::pair<Class, Scope>> seen_;
  std::vector<Capability> capabilities_;
};

}  // namespace

Result<> CheckGrantCount(const Limits& limits, size_t grants, const Terms& terms) {
  CF_TRY(CheckScopeCount(limits, 1 + terms.except.size()));
  if (grants <= limits.scopes_per_sandbox) return {};
  return Fail(Code::kLimit, "the sandbox would hold more than {} scopes",
              limits.scopes_per_sandbox);
}

Result<std::vector<Capability>> MakeCapabilities(const Graph& graph, const Sandbox& sandbox,
                                                 const GrantSet& request, BootTime now,
                                                 bool keeps_exceptions) {
  CF_ASSIGN(auto written, CollectGrants(graph.epochs().At(sandbox.epoch), request));
  CF_TRY(AddGrantsOfSecrets(graph, sandbox.owner, request.giver, request.secrets, written, now));
  CF_TRY(CheckGrantCount(graph.limits(), written.size(), request.terms));
  CF_ASSIGN(auto grants, Resolved(std::move(written), request.terms.resolve));
  CF_ASSIGN(auto implied, Resolved(request.implied, request.terms.resolve));
  ExpandLocalhost(grants, implied);
  ScopesByClass granted;
  for (const auto* list : {&std::as_const(grants), &std::as_const(implied), &request.base}) {
    for (const Grant& grant : *list) granted[IndexOf(grant.cls)].push_back(grant.scope);
  }
  CF_ASSIGN(const ScopesByClass exceptions, ExceptionsByClass(request.terms, granted));

  ScopesByClass left_out;
  for (const Class cls : kAllClasses) {
    if (keeps_exceptions) left_out[IndexOf(cls)] = ExceptionsAtOrAbove(graph, sandbox, cls);
  }

  Gathering gathering(graph, sandbox, exceptions, left_out, request, now);
  CF_TRY(gathering.AddEach(grants, request.terms, true));
  const size_t asked_for = gathering.capabilities().size();
  CF_TRY(gathering.AddEach(implied, request.terms, false));
  const size_t before_base = gathering.capabilities().size();
  gathering.AddBase(request.base);
  CF_TRY(gathering.budget().Check());
  std::vector<Capability>& capabilities = gathering.capabilities();
  for (size_t i = before_base; i < capabilities.size(); ++i) capabilities[i].from_base = true;
  CF_TRY(CheckGrantable(graph, sandbox, capabilities, now, asked_for));
  if (request.giver != nullptr) CF_TRY(CheckFamilyRoom(graph, *request.giver, capabilities));
  return std::move(capabilities);
}

// Each entry reads "ID CLASS=SCOPE" or "ID CLASS of base", followed by "except SCOPE..." if there
// are any.
Fact GrantsFact(const std::vector<Capability>& capabilities) {
  std::vector<std::string> lines;
  for (const Capability& capability : capabilities) {
    std::string line = FormatCapabilityId(capability.id);
    if (capability.from_base) line += fmt::format(" {} of base", NameOf(capability.cls));
    for (const Scope& scope : capability.scopes.allow) {
      if (!capability.from_base) line += " " + FormatGrant({capability.cls, scope});
    }
    if (!capability.scopes.exclude.empty()) line += " except";
    for (const Scope& scope : capability.scopes.exclude) line += " " + FormatScope(scope);
    lines.push_back(std::move(line));
  }
  return {"grants", std::move(lines)};
}

std::vector<Scope> ExceptionsAtOrAbove(const Graph& graph, const Sandbox& sandbox, Class cls) {
  std::set<Scope> exceptions;
  for (const Sandbox* at = &sandbox; at != nullptr; at = graph.ParentOf(*at)) {
    for (const Capability* held : graph.HeldBy(at->id)) {
      if (held->cls == cls)
        exceptions.insert(held->scopes.exclude.begin(), held->scopes.exclude.end());
    }
  }
  return {exceptions.begin(), exceptions.end()};
}

Result<Change> PlanGrant(const Graph& graph, const Principal& actor, const Sandbox& sandbox,
                         const GrantSet& request, BootTime now) {
  CF_TRY(CheckOwnersGroup(graph, actor, sandbox));
  Change change = graph.NewChange(ChangeKind::kGrant, actor);
  CF_ASSIGN(change.minted, MakeCapabilities(graph, sandbox, request, now, true));
  if (change.minted.empty()) return Fail(Code::kBadRequest, "there is nothing to grant");
  change.facts = FactsOf(sandbox);
  change.facts.push_back(GrantsFact(change.minted));
  return change;
}

}  // namespace capfence
