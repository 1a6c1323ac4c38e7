#include "controller/denials/advice_text.h"

#include "base/text.h"
#include "kernel/denials.h"

namespace capfence {
namespace {

// The command line takes a path as its own bytes, and anything else as the text of a scope.
std::string Typed(const Scope& scope) {
  const auto* place = std::get_if<PathScope>(&scope);
  return place != nullptr ? place->path + (place->prefix ? "*" : "") : FormatScope(scope);
}

bool IsLookup(const RecentDenial& denial) {
  return !denial.kind && denial.cls == NameOf(Class::kNetConnect) &&
         denial.object.find_first_of(": ") == std::string::npos;
}

std::string Attempt(const RecentDenial& denial) {
  const std::map<std::string_view, std::string_view> verbs = {
      {"fs:read", "read"},
      {"fs:write", "write to or change"},
      {"fs:exec", "run"},
      {"net:connect", IsLookup(denial) ? "look up" : "reach"},
      {"net:http", "request"},
      {"secret:use", "use the secret"},
      {"net:bind", "serve on"},
      {"unix:connect", "connect to"},
      {"syscall", "make the system call"}};
  const auto verb = verbs.find(denial.cls);
  if (denial.pid == 0 && denial.comm == kTapCommand) {
    const bool is_incoming = denial.cls == NameOf(Class::kNetBind);
    return fmt::format("{} tried to {} {}", is_incoming ? "A peer" : "The guest",
                       is_incoming           ? "reach the guest at"
                       : verb != verbs.end() ? verb->second
                                             : "send a",
                       Quote(Unescape(denial.object)));
  }
  return fmt::format("{} tried to {} {}", Quote(Unescape(denial.comm)),
                     verb != verbs.end() ? verb->second : "use", Quote(Unescape(denial.object)));
}

std::string Cause(const RecentDenial& denial) {
  const std::string id = FormatCapabilityId(denial.capability);
  const std::map<cf_reason, std::string> causes = {
      {CF_NO_CAPABILITY, fmt::format("the sandbox held no {} capability for it", denial.cls)},
      {CF_REVOKED, fmt::format("its capability, {}, was revoked", id)},
      {CF_EXPIRED, fmt::format("its capability, {}, had expired", id)},
      {CF_LEASE_LAPSED, fmt::format("its capability, {}, came from another host, and this host was "
                                    "out of touch with the fleet",
                                    id)},
      {CF_SUSPENDED, "the sandbox was suspended"},
      {CF_STALE_EPOCH,
       fmt::format("a later policy than epoch {} narrows {}", denial.epoch, denial.cls)},
      {CF_OUT_OF_POLICY, fmt::format("the policy of epoch {} does not allow it", denial.epoch)},
      {CF_PREREQUISITE_MISSING,
       fmt::format("the policy allows {} only along with another class", denial.cls)},
      {CF_SYSCALL_NOT_ALLOWED, "the seccomp filter does not allow it"},
      {CF_ISOLATION, "that reaches outside the sandbox"}};
  const auto cause = causes.find(denial.reason);
  return cause != causes.end() ? cause->second : "it met one of capfence's limits";
}

// A record has no field for which limit was met, but its object mostly tells.
std::string_view LimitAdvice(const RecentDenial& denial, bool live) {
  if (!denial.kind) {
    return "A request's head was too long, or the broker has as many connections as it takes from "
           "this sandbox, its family or the "
           "host. Retry once some have closed.";
  }
  if (denial.kind == CF_OBJECT_FORK) {
    return live ? "The sandbox's family has used its share of the host's task table. Retry once "
                  "other tasks have ended, or ask the operator to raise `--max-tasks`."
                : "The sandbox had been destroyed, or its family had used its share of the host's "
                  "task table, which `--max-tasks` sizes.";
  }
  if (denial.kind == CF_OBJECT_IPC || denial.object.ends_with("/ptmx")) {
    return "The sandbox's family has its share of ptys and System V objects. Retry once it has "
           "closed or removed some.";
  }
  if (denial.kind == CF_OBJECT_WATCHES) {
    return "The kernel has dropped the name of a watched file, so the watch can't be checked. "
           "Retry once that file has been looked up by name, or watch it from a new descriptor.";
  }
  if (denial.kind == CF_OBJECT_PATH) {
    return "The path kept being renamed during the check, a table of open files was full, or the "
           "path is too deep. Retry, unless it is thousands of folders deep.";
  }
  return "The kernel had no memory to keep track of it, or the sandbox had just ended.";
}

std::string GrantAdvice(const Sandbox& denied, const Remedy& remedy) {
  std::string text;
  if (remedy.for_siblings) text += "It saves a file through temporary ones beside it. ";
  if (remedy.for_random_ports)
    text += "The kernel chose that port, and will choose another next time. ";
  if (remedy.by_private_net) text += "With --private-net, a sandbox's own ports need no grant. ";
  if (!remedy.listed_as.empty())
    text += fmt::format("/etc/hosts has that address as {}. ", remedy.listed_as);
  if (remedy.by_name) text += "It takes a grant that names this very file. ";
  if (remedy.kind == Remedy::Kind::kGrantToNewSandbox)
    return text + "The sandbox has ended. A new one needs a grant for it.";
  if (remedy.approver == Approver::kParent) return text + "Its parent can grant it.";
  const std::string_view owner = denied.owner != 0 ? "sandbox's owner" : "operator";
  return text + (denied.parent != 0
                     ? fmt::format("Ask the parent sandbox for it, or else the {}.", owner)
                     : fmt::format("The {} can grant it.", owner));
}

std::string CredentialsAdvice(const RecentDenial& denial) {
  const std::string text = "That may hold keys or passwords, so it should stay out of reach. ";
  if (denial.object.find("/.ssh/") == std::string::npos)
    return text + "For an API, `capfence secret` lets a sandbox use a key that it can't read.";
  return text +
         "Sign or push from outside the sandbox, or let it use an ssh-agent, which gives no key "
         "away.";
}

std::string WhatToDo(const Sandbox& denied, const RecentDenial& denial, const Remedy& remedy) {
  switch (remedy.kind) {
    using enum Remedy::Kind;
    case kGrant:
    case kGrantToNewSandbox:
      return GrantAdvice(denied, remedy) +
             (IsLookup(denial) ? " Add :PORT to the name to grant only the port that it needs."
                               : "");
    case kResume:
      return "It stays so until it is resumed.";
    case kRebind:
      return "The sandbox has to move to the latest epoch.";
    case kChangePolicy:
      return "No grant can allow it: the operator would have to change the policy.";
    case kAllowSyscall:
      return "No capability gives it. The operator would have to allow it under [syscalls] in the "
             "policy, and then the program must be started again.";
    case kAllowAddress:
      return fmt::format(
          "The name leads to {}, which the operator would have to allow by an address "
          "rule in the policy.",
          denial.address);
    case kAddSecret:
      return "The secret has been removed. The operator would have to add it again, and grant it.";
    case kAwaitBroker:
      return "It needs no grant for that while the broker listens in its network, which it doesn't "
             "while capfenced is down.";
    case kAwaitLease:
      return "That passes by itself once the host is back in touch.";
    case kAwaitRoom:
      return std::string(LimitAdvice(denial, remedy.retry));
    case kAlreadyMended:
      return "That has been mended since.";
    case kCopyInstead:
      return "The object itself is allowed, but the call would have moved, linked or replaced "
             "something that is not. Copy the files that you need instead.";
    case kLeftOut:
      return fmt::format("It was left out of a grant on purpose{}, so do without it.",
                         denial.cls == NameOf(Class::kFsWrite)
                             ? ", as is whatever a tool outside the sandbox would run"
                             : "");
    case kCredentials:
      return CredentialsAdvice(denial);
    case kRunsOutside:
      return "A tool outside the sandbox would run what is written there, so do without it.";
    case kAllowNamespaces:
      return "It makes namespaces, as bubblewrap and browsers do. Only a sandbox that was started "
             "with --nested may.";
    case kOtherTasks:
      return "A sandbox can see and signal only its own processes. No grant can allow that, so do "
             "without it.";
    case kBindTap:
      return "That device is bound to another sandbox, or it was made again and capfenced has yet "
             "to put its filters on it.";
    case kBindSource:
      return "That source is not known as the guest's. If it is, the operator can route it to the "
             "tap, or name it in `capfence sandbox tap` with --address or --mac.";
    case kNone:
      break;
  }
  return "No grant can allow that, so do without it.";
}

std::string_view ProgramOf(const Remedy& remedy) {
  return remedy.approver == Approver::kOperator ? "sudo capfence" : "capfence";
}

std::string GrantCommand(const Sandbox& denied, const Remedy& remedy, const NeededGrant& needed) {
  const auto& [cls, scope] = needed.grant;
  const std::string word = TakesScope(cls) ? " " + ShellWord(Typed(scope)) : "";
  if (remedy.approver != Approver::kParent)
    return fmt::format("{} cap mint {} {}{}", ProgramOf(remedy), denied.name, NameOf(cls), word);
  return fmt::format("capfence cap delegate {} --to {}{}{}", FormatCapabilityId(needed.source),
                     denied.name, word.empty() ? "" : " --scope" + word,
                     remedy.remint ? " --remint" : "");
}

std::string CommandFor(const Sandbox& denied, const Remedy& remedy) {
  if (remedy.approver == Approver::kNobody) return "";
  if (remedy.kind == Remedy::Kind::kRebind) return "sudo capfence sandbox rebind " + denied.name;
  if (remedy.kind == Remedy::Kind::kResume)
    return fmt::format("{} sandbox resume {}", ProgramOf(remedy), fmt::join(remedy.to_resume, " "));
  std::vector<std::string> commands;
  commands.reserve(remedy.grants.size());
  for (const NeededGrant& needed : remedy.grants)
    commands.push_back(GrantCommand(denied, remedy, needed));
  return fmt::format("{}", fmt::join(commands, " && "));
}

std::string AskCommand(const Remedy& remedy) {
  if (remedy.kind != Remedy::Kind::kGrant) return "";
  std::vector<std::string> commands;
  commands.reserve(remedy.grants.size());
  for (const auto& [grant, source] : remedy.grants) {
    commands.push_back(
        fmt::format("capfence ask {}{}", NameOf(grant.cls),
                    TakesScope(grant.cls) ? " " + ShellWord(Typed(grant.scope)) : ""));
  }
  return fmt::format("{}", fmt::join(commands, "; "));
}

std::string_view NameOf(Approver approver) {
  switch (approver) {
    case Approver::kParent:
      return "parent";
    case Approver::kOwner:
      return "owner";
    case Approver::kOperator:
      return "operator";
    case Approver::kNobody:
      break;
  }
  return "";
}

std::string FlagsFor(const Remedy& remedy) {
  if (remedy.kind == Remedy::Kind::kAllowNamespaces) return "--nested";
  if (remedy.by_private_net) return "--private-net";
  if (remedy.for_siblings) return "--rw " + ShellWord(Typed(remedy.grants.front().grant.scope));
  std::string flags;
  for (const auto& [grant, source] : remedy.grants) {
    const std::string scope = TakesScope(grant.cls) ? "=" + Typed(grant.scope) : "";
    flags += fmt::format("{}--grant {}", flags.empty() ? "" : " ",
                         ShellWord(std::string(NameOf(grant.cls)) + scope));
  }
  return flags;
}

}  // namespace

AdviceText WordAdvice(const Sandbox& denied, const RecentDenial& denial, const Remedy& remedy) {
  return {fmt::format("{}, but {}. {}", Attempt(denial), Cause(denial),
                      WhatToDo(denied, denial, remedy)),
          CommandFor(denied, remedy), NameOf(remedy.approver), FlagsFor(remedy),
          AskCommand(remedy)};
}

}  // namespace capfence
