// capfence policy
#include "protocol/policy.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands/root.h"
#include "client/call.h"
#include "policy/imports.h"
#include "policy/parser.h"
#include "policy/policy.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

struct PolicyFlags {
  std::string file;
  std::optional<uint64_t> epoch, if_epoch;
  bool force = false, keep_filters = false;
};

// Inlines the files that a policy imports, since the daemon never opens them. `text` was read from
// `path`, and errors call it `name`.
Result<std::string> WithImports(std::string_view text, const std::string& path,
                                const std::string& name) {
  constexpr size_t kMostProfileBytes = size_t{1} << 20;
  utsname system{};
  if (uname(&system) != 0) return FailErrno("read the kernel's version");
  CF_ASSIGN(const KernelVersion kernel, ParseKernelVersion(system.release));
  const std::string folder = path.substr(0, path.rfind('/') + 1);
  const auto read = [&](const std::string& profile) {
    return ReadFile(profile.starts_with('/') ? profile : folder + profile, kMostProfileBytes);
  };
  CF_ASSIGN(WholePolicy whole, ResolveImports(text, {name, kernel, read}));
  for (const std::string& note : whole.notes) {
    PrintToStderr(fmt::format("capfence: seccomp profile: {}\n", note));
  }
  return std::move(whole.text);
}

Result<protocol::PolicyFile> ReadPolicyFile(const std::string& path) {
  constexpr size_t kMostBytes = size_t{64} << 20;  // Only so that /dev/zero comes to an end.
  const std::string name = path == "-" ? "standard input" : Escape(path);
  Result<std::string> text =
      path == "-" ? ReadAll(STDIN_FILENO, name, kMostBytes) : ReadFile(path, kMostBytes);
  if (text) text = WithImports(*text, path, name);
  if (text) return protocol::PolicyFile{std::move(*text), name};
  // A file that can't be read is the caller's mistake, not the machine's.
  if (text.error().code == Code::kSystem) text.error().code = Code::kBadRequest;
  return Failure(std::move(text.error()));
}

// Parses the file first, because JSON can't carry one that is not UTF-8 to the daemon. The limits
// are left to the daemon, whose flags set them.
Result<protocol::PolicyFile> PolicyToSend(const std::string& path) {
  CF_ASSIGN(protocol::PolicyFile policy, ReadPolicyFile(path));
  CF_TRY(ParsePolicy(policy.text,
                     {.file_name = *policy.file, .max_bytes = SIZE_MAX, .max_rules = SIZE_MAX}));
  return policy;
}

template <typename Map>
json::array KeysOf(const Map& map) {
  json::array keys;
  for (const auto& entry : map) keys.emplace_back(entry.first);
  return keys;
}

Result<Report> CheckPolicy(const Context&, const PolicyFlags& flags) {
  CF_ASSIGN(const protocol::PolicyFile source, ReadPolicyFile(flags.file));
  const std::string& name = *source.file;
  CF_ASSIGN(const Policy policy, ParsePolicy(source.text, {.file_name = name}));
  json::array classes;
  for (const Class cls : kAllClasses) {
    if (policy.base[cls].allowed) classes.emplace_back(NameOf(cls));
  }
  json::object summary;
  summary["ok"] = true;
  summary["file"] = name;
  summary["classes"] = std::move(classes);
  summary["groups"] = KeysOf(policy.groups);
  summary["profiles"] = KeysOf(policy.profiles);
  std::string text = fmt::format("{} is valid.\n{}", Printable(name),
                                 ShowFields(summary, {"classes", "groups", "profiles"}));
  if (const std::optional<std::string> missing = WhyNothingStarts(policy)) {
    summary["nothing_starts"] = *missing;
    text += fmt::format("No command could start under it, since {}. Applying it takes --force.\n",
                        *missing);
  }
  return Report{std::move(summary), std::move(text)};
}

// --json gives the whole list.
std::string FirstFew(protocol::Strings names) {
  constexpr size_t kMost = 20;
  if (names.size() <= kMost) return Join(names);
  const size_t more = names.size() - kMost;
  names.resize(kMost);
  return fmt::format("{} and {} more", Join(names), more);
}

std::string RuleText(const protocol::Rule& rule) {
  if (!rule.allowed) return "not allowed";
  std::vector<std::string> parts;
  if (!rule.allow.empty()) parts.push_back("allow " + Join(rule.allow));
  if (!rule.deny.empty()) parts.push_back("deny " + Join(rule.deny));
  if (!rule.prerequisites.empty()) parts.push_back("requires " + Join(rule.prerequisites));
  return parts.empty() ? "allowed" : Join(parts, "; ");
}

std::string PartsText(const std::vector<protocol::Part>& parts) {
  std::vector<std::string> texts;
  for (const protocol::Part& part : parts) {
    std::string& text = texts.emplace_back(Join(part.scopes));
    if (!part.except.empty()) text += " except " + Join(part.except);
    if (part.cut) text += " (list cut)";
  }
  return Join(texts, "; ");
}

std::string ChangeText(const protocol::ClassChange& change) {
  const Screen& screen = Screen::Standard();
  std::string effect = change.narrows ? "narrows" : "widens";
  if (change.narrows && change.widens) effect += " and widens";
  const std::string whom = change.group == "*" ? "groups without rules of their own"
                                               : "group " + Printable(change.group);
  std::string text = fmt::format("{} {} for {} ({})\n  {}\n  {}\n", Printable(change.cls),
                                 screen.Paint(effect, Tone::kStrong), whom,
                                 Count(change.sandboxes, "sandbox", "sandboxes"),
                                 screen.Paint("- " + RuleText(change.before), Tone::kBad),
                                 screen.Paint("+ " + RuleText(change.after), Tone::kGood));
  const std::string lost = PartsText(change.loses);
  return lost.empty() ? text : fmt::format("{}  no longer allowed: {}\n", text, lost);
}

std::string LossText(const protocol::Loss& loss) {
  if (!loss.missing.empty()) return "all, until it can use " + Join(loss.missing);
  std::string parts = loss.base && loss.whole ? "(base)" : PartsText(loss.loses);
  if (!loss.whole) return parts;
  return parts.empty() ? "all" : "all: " + parts;
}

std::string LossesText(const protocol::Diff& diff) {
  Table table;
  table.Add({"ID", "HOLDER", "GROUP", "CLASS", "LOSES"}, Tone::kStrong);
  for (const protocol::Loss& loss : diff.losses) {
    table.Add({loss.capability, loss.holder, loss.group, loss.cls, LossText(loss)});
  }
  std::string text =
      fmt::format("\nIf it is applied, {} of {} would lose access:\n{}",
                  Count(diff.losing_capabilities, "capability", "capabilities"),
                  Count(diff.losing_sandboxes, "sandbox", "sandboxes"), table.Render());
  if (diff.losses_cut)
    text += fmt::format("The list is cut after the first {}.\n", diff.losses.size());
  return text;
}

std::string DiffText(const Reply<protocol::Diff>& diff) {
  std::string text;
  for (const protocol::ClassChange& change : diff.classes) text += ChangeText(change);
  text += ShowFields(diff.json, {"syscalls_added", "syscalls_removed", "profiles_changed",
                                 "users_changed", "containers_changed"});
  text = text.empty() ? fmt::format("No change from epoch {}.\n", diff.epoch)
                      : fmt::format("Against epoch {}:\n{}", diff.epoch, text);
  // Losses are measured from each sandbox's own epoch, so even an unchanged file can have some.
  if (diff.losing_capabilities != 0) {
    text += LossesText(diff);
  } else if (!diff.classes.empty()) {
    text += "\nNo live capability would lose access.\n";
  }
  if (!diff.stale_sandboxes.empty()) {
    text += fmt::format("\nIf it is only published, these go stale: {}\n",
                        FirstFew(diff.stale_sandboxes));
  }
  return text;
}

Result<Report> DiffPolicy(const Context& context, const PolicyFlags& flags) {
  CF_ASSIGN(const protocol::PolicyFile policy, PolicyToSend(flags.file));
  CF_ASSIGN(const auto diff, Call(context.client, protocol::kDiff, {policy, flags.epoch}));
  return Report{diff.json, DiffText(diff)};
}

template <bool kApply>
Result<Report> PublishPolicy(const Context& context, const PolicyFlags& flags) {
  CF_ASSIGN(const protocol::PolicyFile policy, PolicyToSend(flags.file));
  protocol::PublishRequest request{policy};
  request.epoch = flags.epoch;
  request.if_epoch = flags.if_epoch;
  request.apply = kApply;
  request.force = flags.force;
  request.keep_filters = flags.keep_filters;
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kPublish, request));
  const std::string moving = kApply ? ", moving " + Count(reply.moved, "sandbox", "sandboxes") : "";
  return Report{reply.json,
                fmt::format("{} epoch {} at fence {}{}.\n{}", kApply ? "Applied" : "Published",
                            reply.epoch, reply.fence, moving, CommitText(reply))};
}

Result<Report> ListEpochs(const Context& context) {
  CF_ASSIGN(const auto list, Call(context.client, protocol::kListEpochs));
  return Report{list.json,
                ShowList(list.json, "epochs", {"epoch", "latest", "sandboxes", "published_at"})};
}

// The text is a policy file, so that it can be edited and applied again.
Result<Report> ShowEpoch(const Context& context, const PolicyFlags& flags) {
  const std::string which = flags.epoch ? std::to_string(*flags.epoch) : "latest";
  CF_ASSIGN(const auto epoch, Call(context.client, protocol::kGetEpoch, {which}));
  return Report{epoch.json, ShowDocument(epoch.text)};
}

}  // namespace

Command PolicyCommand() {
  const auto flags = std::make_shared<PolicyFlags>();
  const Operand file = {"FILE", &flags->file};
  const Options publishing = {
      {"--epoch", "N", &flags->epoch, "The new epoch's number (default: the next)"},
      {"--if-epoch", "N", &flags->if_epoch, "Refuse unless this is the latest epoch"},
      {"--force", "", &flags->force,
       "Go on even if sandboxes would go stale, or no command could start"},
      {"--keep-filters", "", &flags->keep_filters,
       "Move sandboxes even if their seccomp filters allow more"},
  };
  std::vector<Command> commands = {
      {"check",
       "Check a policy file, with no daemon",
       "policy.toml",
       Bind(CheckPolicy, flags),
       {file}},
      {"diff",
       "Show what a policy file would change, and who would lose what",
       "policy.toml",
       Bind(DiffPolicy, flags),
       {file},
       {{"--epoch", "N", &flags->epoch, "Compare with this epoch (default: the latest)"}},
       "comparing the policy"},
      {"publish",
       "Publish an epoch for new sandboxes only",
       "policy.toml --force",
       Bind(PublishPolicy<false>, flags),
       {file},
       publishing,
       "publishing the policy"},
      {"apply",
       "Publish an epoch and move every sandbox to it",
       "policy.toml --if-epoch 41",
       Bind(PublishPolicy<true>, flags),
       {file},
       publishing,
       "applying the policy"},
      {"list", "List the epochs", "", ListEpochs},
      {"show",
       "Print the policy of an epoch, or of the latest",
       "41",
       Bind(ShowEpoch, flags),
       {{"N", &flags->epoch, false}}},
  };
  return {.name = "policy",
          .summary = "Check, publish and apply policies",
          .example = "apply policy.toml",
          .subcommands = std::move(commands)};
}

}  // namespace capfence::cli
