// Turns a seccomp profile into an allow-list, and says wherever the two differ.
#include "policy/imports.h"

#include <fmt/format.h>
#include <seccomp.h>

#include <algorithm>
#include <optional>

#include "base/text.h"
#include "policy/document.h"
#include "policy/filter.h"

namespace capfence {
namespace {

using Action = SeccompProfile::Action;
using Condition = SeccompProfile::Condition;
using Rule = SeccompProfile::Rule;
using Rules = std::vector<const Rule*>;

// How the filter can differ from the profile. The notes are listed by rank, starting with the cases
// where the filter allows more than the profile suggests.
using Note = std::pair<int, std::string_view>;
constexpr Note kAlwaysAllowed = {0,
                                 "restricted by the profile, but they pass every filter, since a "
                                 "class decides them or a task needs them to end"};
constexpr Note kBeyondBuiltIn = {
    1, "allowed beyond the built-in list, and may reach what no class covers"};
constexpr Note kUnknown = {2, "unknown to capfence, so they fail with ENOSYS"};
constexpr Note kByArguments = {
    3, "refused whatever the arguments, since the profile allows only some"};
constexpr Note kIsolation = {4, "allowed by the profile, but refused for isolation"};
constexpr Note kAbsent = {5, "allowed by the profile, but they always fail with ENOSYS"};
constexpr Note kNoNamespaces = {6, "allowed, but never to make a namespace"};
constexpr Note kNeedsOffset = {
    7, "allowed by the profile, but they fail with EINVAL unless one end has an offset"};
constexpr Note kOtherErrno = {
    8, "on the built-in list, and refused with EPERM instead of the profile's errno"};
constexpr Note kNoSignal = {
    9, "refused with an errno, where the profile would kill, trap, trace or notify"};

// A container has namespaces of its own for these. In a sandbox they could never succeed.
bool BreaksIsolation(std::string_view name) {
  static const SyscallSet calls = {"bpf",         "chroot",        "delete_module", "finit_module",
                                   "fsconfig",    "fsmount",       "fsopen",        "fspick",
                                   "init_module", "mount",         "mount_setattr", "umount2",
                                   "move_mount",  "open_tree",     "pivot_root",    "setns",
                                   "fchroot",     "open_tree_attr"};
  return calls.contains(name) || name.starts_with("mq_");
}

// The outcome of a condition, if it is the same for all the calls that our own filter can pass.
// Docker's default profile allows clone by such a condition.
std::optional<bool> FixedOutcome(std::string_view name, const Condition& condition) {
  if (!TakesNamespaceFlags(name) || condition.index != 0 || condition.op != "SCMP_CMP_MASKED_EQ") {
    return std::nullopt;
  }
  const uint64_t mask = condition.value;
  if ((condition.value_two & mask & kNamespaceFlags) != 0) return false;
  if ((mask & ~kNamespaceFlags) == 0 && condition.value_two == 0) return true;
  return std::nullopt;
}

// Runtimes join a rule's conditions with "and" or with "or". This holds for both.
bool AllConditionsAre(bool outcome, std::string_view name, const Rule& rule) {
  return std::ranges::all_of(rule.conditions, [&](const Condition& condition) {
    return FixedOutcome(name, condition) == outcome;
  });
}

// What the profile can do with a call, over all its arguments.
struct Outcomes {
  bool allows = false;
  bool refuses = false;
  bool signals = false;
  bool other_errno = false;

  void Add(const Action& action) {
    (action.allows ? allows : refuses) = true;
    signals |= action.signals;
    other_errno |= !action.allows && !action.signals && action.error != EPERM;
  }
};

Outcomes OutcomesOf(std::string_view name, const Rules& rules, const Action& otherwise) {
  Outcomes outcomes;
  bool always_matched = false;
  for (const Rule* rule : rules) {
    if (!rule->conditions.empty() && AllConditionsAre(false, name, *rule)) continue;
    outcomes.Add(rule->action);
    always_matched |= AllConditionsAre(true, name, *rule);
  }
  if (!always_matched) outcomes.Add(otherwise);
  return outcomes;
}

bool IsImported(std::string_view name, const Outcomes& outcomes) {
  return IsAlwaysAllowed(name) ||
         (!outcomes.refuses && !IsNeverAllowed(name) && !BreaksIsolation(name));
}

std::optional<Note> NoteFor(std::string_view name, const Outcomes& outcomes, const Rules& rules) {
  const bool built_in = BuiltInSyscalls().contains(name);
  if (IsAlwaysAllowed(name)) {
    if (outcomes.refuses) return kAlwaysAllowed;
    if (name == "splice") return kNeedsOffset;
  } else if (!outcomes.allows) {
    if (outcomes.signals && !rules.empty()) return kNoSignal;
    if (outcomes.other_errno && built_in && !IsRecentSyscall(KnownSyscalls().find(name)->second))
      return kOtherErrno;
  } else if (IsNeverAllowed(name) || PassesNoHook(name)) {
    return kAbsent;
  } else if (BreaksIsolation(name)) {
    return kIsolation;
  } else if (outcomes.refuses) {
    return kByArguments;
  } else if (TakesNamespaceFlags(name)) {
    const auto plain = [](const Rule* rule) { return rule->conditions.empty(); };
    if (std::ranges::all_of(rules, plain)) return kNoNamespaces;
  } else if (!built_in) {
    return kBeyondBuiltIn;
  }
  return std::nullopt;
}

// Profiles also name the calls of other architectures, which libseccomp knows and we pass over.
bool IsUnknown(const std::string& name) {
  if (KnownSyscalls().contains(name)) return false;
  const int number = seccomp_syscall_resolve_name(name.c_str());
  return name.find('\0') != name.npos || number == __NR_SCMP_ERROR || number >= 0;
}

struct ImportedSyscalls {
  SyscallSet allowed;
  std::vector<std::string> notes;  // One printable line each.
};

// The notes leave out the calls in `overruled`, which the policy allows or denies by name.
ImportedSyscalls ImportSyscalls(const SeccompProfile& profile, const SyscallSet& overruled) {
  std::map<std::string, Rules> rules;
  for (const Rule& rule : profile.rules) {
    for (const std::string& name : rule.names) rules[name].push_back(&rule);
  }
  std::map<Note, std::vector<std::string>> noted;
  for (const auto& entry : rules) {
    if (IsUnknown(entry.first)) noted[kUnknown].push_back(Quote(entry.first));
  }
  if (profile.otherwise.signals) noted[kNoSignal].emplace_back("all that it does not name");

  ImportedSyscalls imported;
  for (const auto& [name, number] : KnownSyscalls()) {
    const Outcomes outcomes = OutcomesOf(name, rules[name], profile.otherwise);
    if (IsImported(name, outcomes)) imported.allowed.insert(name);
    if (overruled.contains(name)) continue;
    if (const auto note = NoteFor(name, outcomes, rules[name])) noted[*note].push_back(name);
  }
  for (const auto& [note, names] : noted) {
    imported.notes.push_back(fmt::format("{}: {}", note.second, fmt::join(names, ", ")));
  }
  return imported;
}

SyscallSet NamedIn(const Item& syscalls) {
  SyscallSet names;
  for (const std::string_view key : {"allow", "deny"}) {
    const Item* list = syscalls.Find(key);
    if (list == nullptr) continue;
    for (const Item& call : list->children) names.insert(call.text);
  }
  return names;
}

Result<SeccompProfile> Load(const std::string& path, const ImportOptions& options) {
  if (path.empty() || path.find('\0') != path.npos) {
    return Fail(Code::kBadPolicy, "that is not the name of a file");
  }
  CF_ASSIGN(const std::string json, options.read(path));
  return ParseSeccompProfile(json, options.kernel);
}

std::string ListOf(const SyscallSet& calls) {
  return fmt::format("[\"{}\"]", fmt::join(calls, "\", \""));
}

std::string Comments(const std::string& path, KernelVersion kernel,
                     const std::vector<std::string>& notes) {
  std::string text = fmt::format("\n# syscalls.from was imported from {}, for Linux {}.\n",
                                 Printable(path), fmt::join(kernel, "."));
  for (const std::string& note : notes) text += fmt::format("# - {}\n", note);
  return text;
}

}  // namespace

Result<WholePolicy> ResolveImports(std::string_view text, const ImportOptions& options) {
  WholePolicy whole{.text = std::string(text)};
  const Result<Item> root = ParseDocument(options.file_name, text);
  const Item* syscalls = root ? root->Find("syscalls") : nullptr;
  const Item* from = syscalls != nullptr ? syscalls->Find("from") : nullptr;
  if (from == nullptr || from->kind != Item::Kind::kString) return whole;

  const Result<SeccompProfile> profile = Load(from->text, options);
  if (!profile) {
    return FailAtLine(options.file_name, from->line,
                      fmt::format("seccomp profile {}: {}", Quote(from->text),
                                  Printable(profile.error().detail)));
  }
  ImportedSyscalls imported = ImportSyscalls(*profile, NamedIn(*syscalls));
  const auto [start, length] = LocateString(*from, text);
  whole.text.replace(start, length, ListOf(imported.allowed));
  whole.text += Comments(from->text, options.kernel, imported.notes);
  whole.notes = std::move(imported.notes);
  return whole;
}

}  // namespace capfence
