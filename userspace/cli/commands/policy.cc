#include <unistd.h>

#include "base/files.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/output/diff_view.h"
#include "cli/policy_imports.h"
#include "policy/parser.h"
#include "policy/startable.h"

namespace capfence::cli {
namespace {

namespace json = boost::json;

struct PolicyFile {
  std::string name;
  std::string text;
};

Result<PolicyFile> ReadPolicyFile(const std::string& path) {
  constexpr size_t kMostBytes = size_t{64} << 20;  // Only so that /dev/zero comes to an end.
  const std::string name = path == "-" ? "standard input" : Escape(path);
  Result<std::string> text =
      path == "-" ? ReadAll(STDIN_FILENO, name, kMostBytes) : ReadFile(path, kMostBytes);
  if (text) text = WithImports(*text, path, name);
  if (text) return PolicyFile{name, std::move(*text)};
  // A file that can't be read is the caller's mistake, not the machine's.
  if (text.error().code == Code::kSystem) text.error().code = Code::kBadRequest;
  return Failure(std::move(text.error()));
}

// JSON cannot carry a file that is not UTF-8, so its error has to be found here. The limits are
// the daemon's to apply, since its flags set them.
Result<v1::PolicyFile> PolicyToSend(const Arguments& arguments) {
  CF_ASSIGN(const PolicyFile file, ReadPolicyFile(arguments.file));
  CF_TRY(ParsePolicy(file.text,
                     {.file_name = file.name, .max_bytes = SIZE_MAX, .max_rules = SIZE_MAX}));
  return v1::PolicyFile(file.text).Name(file.name);
}

template <typename Map>
json::array KeysOf(const Map& map) {
  json::array keys;
  for (const auto& entry : map) keys.emplace_back(entry.first);
  return keys;
}

}  // namespace

Result<Report> CheckPolicy(const Arguments& arguments) {
  CF_ASSIGN(const PolicyFile file, ReadPolicyFile(arguments.file));
  CF_ASSIGN(const Policy policy, ParsePolicy(file.text, {.file_name = file.name}));
  json::array classes;
  for (const Class cls : kAllClasses) {
    if (policy.base[cls].allowed) classes.emplace_back(NameOf(cls));
  }
  json::object summary;
  summary["ok"] = true;
  summary["file"] = file.name;
  summary["classes"] = std::move(classes);
  summary["groups"] = KeysOf(policy.groups);
  summary["profiles"] = KeysOf(policy.profiles);
  std::string text = fmt::format("{} is valid.\n{}", Printable(file.name),
                                 ShowFields(summary, {"classes", "groups", "profiles"}));
  if (const std::optional<std::string> missing = WhyNothingStarts(policy)) {
    summary["nothing_starts"] = *missing;
    text += fmt::format("No command could start under it, since {}. Applying it takes --force.\n",
                        *missing);
  }
  return Report{std::move(summary), std::move(text)};
}

Result<Report> DiffPolicy(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const v1::PolicyFile policy, PolicyToSend(arguments));
  v1::Comparison request(policy);
  if (arguments.epoch) request.Epoch(*arguments.epoch);
  CF_ASSIGN(const v1::Diff diff, Unwrap(client.typed().Compare(request)));
  return Report{JsonOf(diff), DiffText(diff)};
}

Result<Report> PublishPolicy(const Client& client, const Arguments& arguments) {
  const bool apply = arguments.command == Command::kPolicyApply;
  CF_ASSIGN(const v1::PolicyFile policy, PolicyToSend(arguments));
  v1::Publication request(policy);
  request.Apply(apply).Force(arguments.force).KeepFilters(arguments.keep_filters);
  if (arguments.epoch) request.Epoch(*arguments.epoch);
  if (arguments.if_epoch) request.IfEpoch(*arguments.if_epoch);
  CF_ASSIGN(const v1::Published reply, Unwrap(client.typed().Publish(request)));
  const std::string moved = Count(reply.moved(), "sandbox", "sandboxes");
  return Report{JsonOf(reply),
                fmt::format("{} epoch {} at fence {}{}.\n", apply ? "Applied" : "Published",
                            reply.epoch(), reply.fence(), apply ? ", moving " + moved : "") +
                    SpreadText(reply)};
}

Result<Report> ListEpochs(const Client& client) {
  CF_ASSIGN(const v1::EpochList list, Unwrap(client.typed().ListEpochs()));
  return Report{JsonOf(list),
                ShowList(JsonOf(list), "epochs", {"epoch", "latest", "sandboxes", "published_at"})};
}

// The text is a policy file, so that it can be edited and applied again.
Result<Report> ShowEpoch(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const v1::Epoch epoch, Unwrap(client.typed().GetEpoch(arguments.epoch)));
  return Report{JsonOf(epoch), ShowDocument(epoch.text())};
}

}  // namespace capfence::cli
