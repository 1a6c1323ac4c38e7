#include "base/text.h"
#include "cli/commands.h"
#include "cli/flags/amounts.h"
#include "cli/flags/scopes.h"
#include "cli/output/cap_views.h"

namespace capfence::cli {
namespace {

v1::Strings Escaped(v1::Strings names) {
  for (std::string& name : names) name = Escape(name);
  return names;
}

std::string HeldText(const v1::Sandbox& sandbox) {
  const Capabilities held = sandbox.capabilities();
  return held.empty() ? "" : "\n" + TableOf(held);
}

Result<v1::NewSandbox> ReadNewSandbox(const Arguments& arguments) {
  const GrantsFlags& flags = arguments.grants;
  const ClassSet paths = Only(Class::kFsRead);
  CF_ASSIGN(const GrantTexts texts, ExpandGrants(flags));
  CF_ASSIGN(const v1::Strings read_write, ScopeTexts(paths, flags.read_write));
  CF_ASSIGN(const v1::Strings read_only, ReadOnlyTexts(flags.read_only, read_write));
  v1::Strings trees;
  if (flags.profiles.empty()) {
    for (const std::string& grant : texts.grants)
      trees.push_back(grant.substr(grant.find('=') + 1));
    for (const v1::Strings* some : {&read_only, &read_write})
      trees.insert(trees.end(), some->begin(), some->end());
  }
  CF_ASSIGN(const v1::Terms terms, ReadTerms(arguments.terms, texts.classes | paths, trees));
  v1::NewSandbox request;
  request.Profiles(Escaped(flags.profiles)).Grants(texts.grants).On(terms);
  request.ReadOnly(read_only).ReadWrite(read_write).Scratch(flags.scratch).Base(!flags.no_base);
  if (flags.private_net) request.PrivateNet();
  if (flags.tasks == 0U) return Fail(Code::kBadRequest, "--tasks takes a number from 1 up");
  if (flags.tasks) request.MaxTasks(*flags.tasks);
  if (!flags.memory.empty())
    CF_TRY(ParseMemory(flags.memory).map([&](uint64_t bytes) { request.MaxMemoryBytes(bytes); }));
  if (!flags.cpus.empty())
    CF_TRY(ParseCpus(flags.cpus).map([&](uint64_t share) { request.MaxMillicpus(share); }));
  if (!arguments.sandbox.empty()) request.Name(Escape(arguments.sandbox));
  if (!arguments.group.empty()) request.Group(Escape(arguments.group));
  if (arguments.epoch) request.Epoch(*arguments.epoch);
  if (arguments.command == Command::kRun) request.EndsWithCaller();
  if (arguments.command == Command::kLearn) request.EndsWithCaller().Learn();
  return request;
}

Result<v1::Outcome> Act(const v1::Client& client, const Arguments& arguments,
                        std::string_view action) {
  if (arguments.sandboxes.empty() == arguments.group.empty()) {
    return Fail(Code::kBadRequest, "give either the names of sandboxes or --group");
  }
  const auto selection = arguments.group.empty()
                             ? v1::Selection::Named(Escaped(arguments.sandboxes))
                             : v1::Selection::OfGroup(Escape(arguments.group));
  if (action == "destroy") return Unwrap(client.Destroy(selection));
  if (action == "suspend") return Unwrap(client.Suspend(selection));
  if (action == "resume") return Unwrap(client.Resume(selection));
  v1::Rebinding request(selection);
  if (arguments.epoch) request.Epoch(*arguments.epoch);
  return Unwrap(client.Rebind(request.KeepFilters(arguments.keep_filters)));
}

std::string ActionText(const v1::Outcome& outcome, std::string_view done) {
  constexpr size_t kMostNames = 5;
  const v1::Strings names = outcome.sandboxes();
  const bool by_name = !names.empty() && names.size() <= kMostNames;
  std::string text = fmt::format(
      "{} {}", done, by_name ? Join(names) : Count(names.size(), "sandbox", "sandboxes"));
  if (outcome.epoch()) text += fmt::format(" to epoch {}", *outcome.epoch());
  text += fmt::format(" at fence {}", outcome.fence());
  if (outcome.revoked() != 0) {
    text += ", revoking " + Count(outcome.revoked(), "capability", "capabilities");
  }
  return text + ".\n";
}

std::string VerdictText(const v1::Verdict& verdict) {
  const Screen& screen = Screen::Standard();
  std::string subject = Printable(verdict.class_name());
  if (verdict.object()) subject += " " + Printable(*verdict.object());
  const std::string capability = Printable(verdict.capability().value_or(""));
  if (verdict.allowed()) {
    return fmt::format("{}: {}, {}\n", screen.Paint("allowed", Tone::kGood), subject,
                       capability.empty() ? "with no capability" : "by " + capability);
  }
  return fmt::format(
      "{}: {}, with {} ({}{})\n{}\n", screen.Paint("denied", Tone::kBad), subject,
      Printable(verdict.errno_name().value_or("")), Printable(verdict.reason().value_or("")),
      capability.empty() ? "" : ": " + capability,
      verdict.grantable() ? "A grant could change that." : "No grant can change that.");
}

}  // namespace

Result<Report> Check(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const Class cls, ParseClass(arguments.cls));
  CF_ASSIGN(const std::string object, ScopeText(Only(cls), arguments.object));
  CF_ASSIGN(const v1::Verdict verdict,
            Unwrap(client.typed().Check(arguments.sandbox, NameOf(cls), object)));
  return Report{JsonOf(verdict), VerdictText(verdict), verdict.allowed() ? 0 : 1};
}

Result<Report> CreateSandbox(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const v1::NewSandbox request, ReadNewSandbox(arguments));
  CF_ASSIGN(const v1::Sandbox sandbox, Unwrap(client.typed().CreateSandbox(request)));
  return Report{
      JsonOf(sandbox),
      fmt::format("Created {} (id {}) under epoch {} at fence {}.\n{}", Printable(sandbox.name()),
                  sandbox.id(), sandbox.epoch(), sandbox.fence().value_or(0), HeldText(sandbox))};
}

Result<Report> ListSandboxes(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const auto list, Unwrap(client.typed().ListSandboxes(arguments.group)));
  return Report{JsonOf(list), ShowList(JsonOf(list), "sandboxes",
                                       {"name", "id", "group", "epoch", "state", "mode", "tasks",
                                        "denials", "stale"})};
}

Result<Report> ShowSandbox(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const v1::Sandbox sandbox, Unwrap(client.typed().GetSandbox(arguments.sandbox)));
  const std::string fields = ShowFields(JsonOf(sandbox), {"name",
                                                          "id",
                                                          "parent",
                                                          "group",
                                                          "epoch",
                                                          "state",
                                                          "mode",
                                                          "stale",
                                                          "private_net",
                                                          "vsock_cid",
                                                          "vsock_path",
                                                          "max_tasks",
                                                          "max_memory_bytes",
                                                          "max_millicpus",
                                                          "tasks",
                                                          "unenforced_tasks",
                                                          "filter_epoch",
                                                          "denials",
                                                          "lost_records",
                                                          "lost_observations"});
  return Report{JsonOf(sandbox), fields + HeldText(sandbox)};
}

Result<Report> ActOnSandboxes(const Client& client, const Arguments& arguments,
                              std::string_view action, std::string_view done) {
  CF_ASSIGN(const v1::Outcome outcome, Act(client.typed(), arguments, action));
  return Report{JsonOf(outcome), ActionText(outcome, done) + SpreadText(outcome)};
}

}  // namespace capfence::cli
