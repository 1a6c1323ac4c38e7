#include "graph/authorize.h"

#include "base/text.h"
#include "graph/family.h"
#include "graph/users.h"

namespace capfence {
namespace {

// Whether the agent, or a sandbox beneath it, passed the capability on.
bool HasDelegated(const Graph& graph, const Principal& agent, const Capability& capability) {
  const Result<const Capability*> parent = graph.FindCapability(capability.parent);
  if (parent) return IsAtOrBeneath(graph, (*parent)->holder, agent.sandbox());
  return capability.parent != 0 && !capability.imported;  // The parent is dead, and so is this.
}

Failure NotFound(const ActionTarget& target) {
  if (target.capability != nullptr) {
    return Fail(Code::kNotFound, "there is no capability {}",
                FormatCapabilityId(target.capability->id));
  }
  const Sandbox* sandbox = target.graph->KnownSandbox(target.sandbox);
  return Fail(Code::kNotFound, "there is no sandbox {}",
              Quote(sandbox != nullptr ? sandbox->name : ""));
}

Failure OnlyOperator(std::string_view what) {
  return Fail(Code::kForbidden, "only the operator can {}", what);
}

Failure OnlyOwner(const Principal& agent, std::string_view what) {
  if (agent.owner() == 0) return OnlyOperator(what);
  return Fail(Code::kForbidden, "only the sandbox's owner can {}", what);
}

Result<> AuthorizeAgent(const Principal& agent, Action action, const ActionTarget& target) {
  const bool any = target.graph == nullptr;
  const bool own = any || target.sandbox == agent.sandbox();
  const bool visible = own || IsAtOrBeneath(*target.graph, target.sandbox, agent.sandbox());
  const bool beneath = any || (visible && !own);
  switch (action) {
    case Action::kUseApi:
    case Action::kCreateSandbox:
    case Action::kAsk:
      return {};
    case Action::kSee:
      return visible ? Result<>() : NotFound(target);
    case Action::kControl:
      if (beneath) return {};
      if (!visible) return NotFound(target);
      return Fail(Code::kForbidden, "a sandbox acts only on those beneath it");
    case Action::kUseTokenOf:
      if (own) return {};
      return Fail(Code::kNotHolder, "sandbox {} does not hold that capability", agent.name());
    case Action::kDelegateTo:
    case Action::kRemintFor:
      if (action == Action::kDelegateTo ? beneath : visible) return {};
      return Fail(Code::kNotHolder, "the receiver is not a sandbox beneath {}", agent.name());
    case Action::kRevoke:
      if (any || (beneath && HasDelegated(*target.graph, agent, *target.capability))) return {};
      if (!visible) return NotFound(target);
      return Fail(Code::kForbidden, "sandbox {} did not delegate {}, so it cannot revoke it",
                  agent.name(), FormatCapabilityId(target.capability->id));
    case Action::kSelectGroup:
      return OnlyOwner(agent, "act on a group");
    case Action::kLearn:
      return OnlyOwner(agent, "learn a profile");
    case Action::kSetQuotas:
      return OnlyOperator("set limits; a child shares its parent's");
    case Action::kMakeNetwork:
      return OnlyOwner(agent, "make a private network; a child shares its parent's");
    case Action::kDeferEnforcement:
      return OnlyOperator("put off enforcement");
    case Action::kOwn:
      return OnlyOwner(agent, "do this, from outside any sandbox");
    case Action::kAdminister:
    case Action::kFollowLinks:
      break;
  }
  return OnlyOperator("do this, from outside any sandbox");
}

Result<> AuthorizeUser(const Principal& user, Action action, const ActionTarget& target) {
  const Sandbox* sandbox =
      target.graph != nullptr ? target.graph->KnownSandbox(target.sandbox) : nullptr;
  const bool owns =
      target.graph == nullptr || (sandbox != nullptr && sandbox->owner == user.owner());
  switch (action) {
    case Action::kUseApi:
    case Action::kCreateSandbox:
    case Action::kOwn:
    case Action::kSelectGroup:
    case Action::kLearn:
    case Action::kMakeNetwork:
      return {};
    case Action::kSee:
    case Action::kControl:
    case Action::kRevoke:
      return owns ? Result<>() : NotFound(target);
    case Action::kUseTokenOf:
      return owns ? Result<>()
                  : Fail(Code::kNotHolder, "no sandbox of yours holds that capability");
    case Action::kDelegateTo:
    case Action::kRemintFor:
      return owns ? Result<>() : Fail(Code::kNotHolder, "the receiver is not a sandbox of yours");
    case Action::kSetQuotas:  // A cgroup of the daemon's would free the task from the user's own
                              // limits.
      return OnlyOperator(
          "set limits here: put `systemd-run --user --scope -p MemoryMax=2G` or the like in front "
          "of the command");
    case Action::kDeferEnforcement:
      return OnlyOperator("put off enforcement");
    case Action::kAsk:
    case Action::kAdminister:
    case Action::kFollowLinks:
      break;
  }
  return OnlyOperator("do this: use sudo");
}

}  // namespace

Result<> Authorize(const Principal& principal, Action action, const ActionTarget& target) {
  if (action == Action::kAsk && !principal.is_agent())
    return Fail(Code::kForbidden,
                "only a task in a sandbox asks: from outside, use `capfence grant`");
  switch (principal.kind()) {
    case Principal::Kind::kOperator:
    case Principal::Kind::kDaemon:
      return {};
    case Principal::Kind::kAgent:
      return AuthorizeAgent(principal, action, target);
    case Principal::Kind::kUser:
      break;
  }
  return AuthorizeUser(principal, action, target);
}

std::string FullName(const Principal& principal, std::string_view name) {
  if (principal.is_user() && name.find('@') == std::string_view::npos) {
    const size_t slash = std::min(name.find('/'), name.size());
    return fmt::format("{}{}{}", name.substr(0, slash), NameSuffixOf(principal),
                       name.substr(slash));
  }
  if (!principal.is_agent() || IsWithin(name, principal.name())) return std::string(name);
  return fmt::format("{}/{}", principal.name(), name);
}

Result<const Sandbox*> FindSandbox(const Graph& graph, const Principal& principal,
                                   std::string_view name) {
  CF_ASSIGN(const Sandbox* sandbox, graph.FindSandbox(FullName(principal, name)));
  CF_TRY(Authorize(principal, Action::kSee, ActionTarget::Of(graph, sandbox->id)));
  return sandbox;
}

Result<const Capability*> FindCapability(const Graph& graph, const Principal& principal,
                                         CapabilityId id) {
  CF_ASSIGN(const Capability* capability, graph.FindCapability(id));
  CF_TRY(Authorize(principal, Action::kSee, ActionTarget::Of(graph, *capability)));
  return capability;
}

std::vector<const Sandbox*> ListSandboxes(const Graph& graph, const Principal& principal) {
  if (May(principal, Action::kAdminister)) return graph.LiveSandboxes();
  if (principal.is_user()) {
    std::vector<const Sandbox*> owned = graph.LiveSandboxes();
    std::erase_if(owned, [&](const Sandbox* one) { return one->owner != principal.owner(); });
    return owned;
  }
  const Sandbox* own = graph.LiveSandbox(principal.sandbox());
  return own != nullptr ? graph.WithDescendants({own}) : std::vector<const Sandbox*>();
}

}  // namespace capfence
