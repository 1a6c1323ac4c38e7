#include "controller/denials/advice.h"

#include <algorithm>

#include "base/text.h"
#include "graph/effective_policy.h"
#include "graph/verdict.h"
#include "policy/object.h"

namespace capfence {
namespace {

constexpr std::string_view kOperator = "operator";

// The command line takes a path as its own bytes, and anything else as the text of a scope.
std::string Typed(const Scope& scope) {
  const auto* place = std::get_if<PathScope>(&scope);
  return place != nullptr ? place->path : FormatScope(scope);
}

std::string Attempt(const RecentDenial& denial) {
  const std::map<std::string_view, std::string_view> verbs = {{"fs:read", "read"},
                                                              {"fs:write", "write to or change"},
                                                              {"fs:exec", "run"},
                                                              {"net:connect", "reach"},
                                                              {"net:bind", "serve on"},
                                                              {"unix:connect", "connect to"},
                                                              {"syscall", "make the system call"}};
  const auto verb = verbs.find(denial.cls);
  return fmt::format("{} tried to {} {}", Quote(Unescape(denial.comm)),
                     verb != verbs.end() ? verb->second : "use", Quote(Unescape(denial.object)));
}

std::string Cause(const RecentDenial& denial) {
  const std::string id = FormatCapabilityId(denial.capability);
  const std::map<std::string_view, std::string> causes = {
      {"no_capability", fmt::format("the sandbox held no {} capability for it", denial.cls)},
      {"revoked", fmt::format("its capability, {}, was revoked", id)},
      {"expired", fmt::format("its capability, {}, had expired", id)},
      {"lease_lapsed", fmt::format("its capability, {}, came from another host, and this host was "
                                   "out of touch with the fleet",
                                   id)},
      {"suspended", "the sandbox was suspended"},
      {"stale_epoch",
       fmt::format("a later policy than epoch {} narrows {}", denial.epoch, denial.cls)},
      {"out_of_policy", fmt::format("the policy of epoch {} does not allow it", denial.epoch)},
      {"prerequisite_missing",
       fmt::format("the policy allows {} only along with another class", denial.cls)},
      {"syscall_not_allowed", "the seccomp filter does not allow it"},
      {"isolation", "that reaches outside the sandbox"}};
  const auto cause = causes.find(denial.reason);
  return cause != causes.end() ? cause->second : "it met one of capfence's limits";
}

class Adviser {
 public:
  Adviser(const Graph& graph, const Principal& caller, const Sandbox& denied, BootTime now)
      : graph_(graph), caller_(caller), now_(now) {
    const auto known = graph.sandboxes().find(denied.id);
    live_ = known != graph.sandboxes().end() && !known->second.destroyed();
    // For one that has ended, the question is what a new one would need.
    sandbox_ = live_ ? known->second
                     : Sandbox{.name = denied.name,
                               .group = denied.group,
                               .epoch = graph.epochs().Latest().number,
                               .parent = denied.parent};
  }

  Advice Mend(const RecentDenial& denial) const {
    if (denial.reason == "syscall_not_allowed") {
      return {
          "No capability gives it. The operator would have to allow it under [syscalls] in the "
          "policy, and then the program must be started again."};
    }
    if (denial.reason == "limit") return {"That may pass.", live_};
    if (!denial.address.empty()) {
      return {
          fmt::format("The name leads to {}, which the operator would have to allow by an address "
                      "rule in the policy.",
                      denial.address)};
    }
    const std::optional<Grant> grant = GrantFor(denial.cls, denial.object);
    const bool by_name = denial.reason == "isolation" && denial.object.starts_with("/dev/");
    if (!grant || (denial.reason == "isolation" && !by_name)) {
      return {"No grant can allow that, so do without it."};
    }
    const Verdict verdict = Judge(graph_, sandbox_, grant->cls, grant->scope, by_name, now_);
    if (verdict.allowed()) return SinceAllowed(denial, verdict);
    if (verdict.obstacle == "suspended") return Resume();
    if (verdict.obstacle == "stale_epoch") {
      return {"The sandbox has to move to the latest epoch.", false,
              "sudo capfence sandbox rebind " + sandbox_.name, kOperator};
    }
    if (verdict.reason == "lease_lapsed" && verdict.obstacle.empty()) {
      return {"That passes by itself once the host is back in touch.", true};
    }
    if (!verdict.grantable) {
      return {"No grant can allow it: the operator would have to change the policy."};
    }
    Advice advice = Granting(*grant, verdict);
    if (by_name)
      advice.explanation = "It takes a grant that names this very file. " + advice.explanation;
    if (IsLeftOut(*grant)) {
      advice.explanation = fmt::format("It was left out of a grant on purpose{}. {}",
                                       grant->cls == Class::kFsWrite
                                           ? ", as is whatever a tool outside the sandbox would run"
                                           : "",
                                       advice.explanation);
    }
    return advice;
  }

 private:
  bool IsLeftOut(const Grant& grant) const {
    return std::ranges::any_of(graph_.HeldBy(sandbox_.id), [&](const Capability* held) {
      return held->cls == grant.cls && !held->revoked() && !Contains(held->scopes, grant.scope) &&
             Contains(MakeScopeSet(held->cls, held->scopes.allow, {}), grant.scope);
    });
  }

  Advice SinceAllowed(const RecentDenial& denial, const Verdict& verdict) const {
    const auto capability = graph_.FindCapability(verdict.capability);
    const bool changed = (capability && (*capability)->created_at > denial.fence) ||
                         sandbox_.epoch != denial.epoch || denial.reason == "suspended" ||
                         denial.reason == "lease_lapsed" || denial.reason == "prerequisite_missing";
    if (changed) return {"That has been mended since.", true};
    return {
        "The object itself is allowed, but the call would have moved, linked or replaced "
        "something that is not. Copy the files that you need instead."};
  }

  // The one that was suspended by name may be above it.
  Advice Resume() const {
    std::string names;
    for (const Sandbox* at = &sandbox_; at != nullptr; at = graph_.ParentOf(*at)) {
      if (at->suspended_by_name) names.insert(0, " " + at->name);
    }
    return {"It stays so until it is resumed.", false, "sudo capfence sandbox resume" + names,
            kOperator};
  }

  // Prerequisites come first, since nothing can be granted before them.
  std::vector<Grant> Needed(const Grant& grant, const Verdict& verdict) const {
    std::vector<Grant> needed;
    const EffectivePolicy effective = EffectivePolicyOf(graph_, sandbox_);
    const ClassSet missing = effective.MissingPrerequisites(grant.cls, now_);
    for (const Class cls : kAllClasses) {
      const std::vector<Scope>& allowed = (*effective.ceiling)[cls].scopes.allow;
      if (missing[IndexOf(cls)] && !allowed.empty()) needed.push_back({cls, allowed.front()});
    }
    std::ranges::sort(needed, {}, [&](const Grant& one) {
      return std::pair((*effective.ceiling)[one.cls].prerequisites.count(), one.cls);
    });
    if (verdict.reason != "prerequisite_missing") needed.push_back(grant);
    if (grant.cls == Class::kFsExec &&
        !Judge(graph_, sandbox_, Class::kFsRead, grant.scope, false, now_).allowed()) {
      needed.push_back({Class::kFsRead, grant.scope});
    }
    return needed;
  }

  // Empty unless its parent could give it, and the caller may know what that holds.
  std::string FromParent(const Grant& grant) const {
    const Sandbox* parent = graph_.ParentOf(sandbox_);
    if (parent == nullptr ||
        !Authorize(caller_, Action::kSee, ActionTarget::Of(graph_, parent->id)))
      return "";
    for (const Capability* held : graph_.HeldBy(parent->id)) {
      if (held->cls != grant.cls || held->revoked() || held->expired(now_) || !held->delegable ||
          !Contains(held->scopes, grant.scope)) {
        continue;
      }
      return fmt::format("capfence cap delegate {} --to {}{}{}", FormatCapabilityId(held->id),
                         sandbox_.name,
                         TakesScope(grant.cls) ? " --scope " + ShellWord(Typed(grant.scope)) : "",
                         parent->epoch != sandbox_.epoch ? " --remint" : "");
    }
    return "";
  }

  Advice Granting(const Grant& grant, const Verdict& verdict) const {
    const auto append = [](std::string& list, std::string_view separator, const std::string& item) {
      list += fmt::format("{}{}", list.empty() ? "" : separator, item);
    };
    std::string minting, delegating, flags;
    bool parent_can = true;
    for (const Grant& one : Needed(grant, verdict)) {
      const bool scoped = TakesScope(one.cls);
      append(minting, " && ",
             fmt::format("sudo capfence cap mint {} {}{}", sandbox_.name, NameOf(one.cls),
                         scoped ? " " + ShellWord(Typed(one.scope)) : ""));
      append(flags, " ",
             "--grant " +
                 ShellWord(std::string(NameOf(one.cls)) + (scoped ? "=" + Typed(one.scope) : "")));
      const std::string delegation = FromParent(one);
      parent_can = parent_can && !delegation.empty();
      append(delegating, " && ", delegation);
    }
    if (!live_)
      return {.explanation = "The sandbox has ended. A new one needs a grant for it.",
              .flags = flags};
    if (parent_can) return {"Its parent can grant it.", false, delegating, "parent", flags};
    return {sandbox_.parent != 0 ? "Ask the parent sandbox for it, or else the operator."
                                 : "The operator can grant it.",
            false, minting, kOperator, flags};
  }

  const Graph& graph_;
  const Principal& caller_;
  BootTime now_;
  bool live_ = false;
  Sandbox sandbox_;
};

}  // namespace

Advice Advise(const Graph& graph, const Principal& caller, const Sandbox& denied,
              const RecentDenial& denial, BootTime now) {
  Advice advice = Adviser(graph, caller, denied, now).Mend(denial);
  advice.explanation =
      fmt::format("{}, but {}. {}", Attempt(denial), Cause(denial), advice.explanation);
  return advice;
}

}  // namespace capfence
