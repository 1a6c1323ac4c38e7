// capfence secret
#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "base/encoding.h"
#include "base/files.h"
#include "base/text.h"
#include "base/trust_files.h"
#include "cli/commands/root.h"
#include "cli/flags/secret_value.h"
#include "client/call.h"
#include "launch/secrets.h"
#include "protocol/secrets.h"

namespace capfence::cli {
namespace {

struct SecretFlags {
  std::string name, variable, sandbox;
  Words hosts;
};

Result<Report> AddSecret(const Context& context, const SecretFlags& flags) {
  protocol::NewSecret request{{{Escape(flags.name)}}, {}, IfGiven(Escape(flags.variable))};
  for (const std::string& host : flags.hosts) request.hosts.push_back(Escape(host));
  CF_ASSIGN(request.value, ReadSecretValue(flags.name));
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kAddSecret, request));
  return Report{reply.json,
                Printable(fmt::format("Added secret {0} for {1} at fence {2}. With --secret {0}, a "
                                      "sandbox gets a placeholder in {3}.",
                                      reply.name, Join(reply.hosts), reply.fence, reply.env)) +
                    "\n"};
}

Result<Report> ListSecrets(const Context& context) {
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kListSecrets));
  std::string text =
      ShowList(reply.json, "secrets", {"name", "env", "hosts", "prefix", "version", "changed"});
  for (const protocol::Secret& secret : reply.secrets) {
    if (!secret.readable)
      text += fmt::format("{} was stored under another key: put that back, or rotate it.\n",
                          Printable(secret.name));
  }
  return Report{reply.json, std::move(text)};
}

Result<Report> RotateSecret(const Context& context, const SecretFlags& flags) {
  CF_ASSIGN(std::string value, ReadSecretValue(flags.name));
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kRotateSecret,
                                   {{Escape(flags.name)}, std::move(value)}));
  return Report{reply.json, fmt::format("Rotated secret {} to version {} at fence {}.\n",
                                        Printable(reply.name), reply.version, reply.fence)};
}

Result<Report> RemoveSecret(const Context& context, const SecretFlags& flags) {
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kRemoveSecret, {Escape(flags.name)}));
  return Report{reply.json, fmt::format("Removed secret {} and revoked {} at fence {}.\n{}",
                                        Printable(reply.name),
                                        Count(reply.revoked, "capability", "capabilities"),
                                        reply.fence, CommitText(reply))};
}

// In a guest, which can't open the host's files.
Result<std::string> WriteTrustFiles(const protocol::Environment& environment) {
  std::error_code unset;
  std::string folder = std::filesystem::temp_directory_path(unset) / "capfence-trust-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr || chmod(folder.c_str(), 0755) != 0)
    return FailErrno("make {}", Quote(folder));
  for (const char* file : kTrustFiles) {
    const auto sent = environment.files.find(file);
    const auto bytes =
        sent != environment.files.end() ? DecodeBase64Url(sent->second) : std::nullopt;
    if (!bytes) return Fail(Code::kSystem, "the daemon sent no {}", file);
    CF_TRY(ReplaceFile(fmt::format("{}/{}", folder, file), *bytes, 0644));
  }
  return folder;
}

Result<Report> ShowEnvironment(const Context& context, const SecretFlags& flags) {
  const bool in_guest = HostOfGuest().has_value();
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kGetEnvironment,
                                   {IfGiven(Escape(flags.sandbox)), in_guest}));
  Report report;
  boost::json::object& variables = report.object["variables"].emplace_object();
  if (!reply.trust_dir) return report;
  CF_ASSIGN(const std::string folder,
            in_guest ? WriteTrustFiles(reply) : Unescape(*reply.trust_dir));
  for (const auto& [name, value] : launch::SecretVariables(reply.placeholders, folder)) {
    variables[name] = Escape(value);
    report.text += fmt::format("export {}={}\n", Printable(name), ShellWord(value));
  }
  return report;
}

}  // namespace

Command SecretCommand() {
  const auto flags = std::make_shared<SecretFlags>();
  const Operand name = {"NAME", &flags->name};
  std::vector<Command> commands = {
      {"add",
       "Store a key, which is read from standard input",
       "anthropic --host api.anthropic.com --env ANTHROPIC_API_KEY <key.txt",
       Bind(AddSecret, flags),
       {name},
       {{"--host", "HOST[:PORT]", &flags->hosts, "Send it to this host (default port: 443)", true},
        {"--env", "VAR", &flags->variable,
         "Put its placeholder in this variable (default: NAME, in capitals)"}}},
      {"list", "List the secrets, without their values", "", ListSecrets},
      {"rotate",
       "Give a secret a new value, from standard input",
       "anthropic <new-key.txt",
       Bind(RotateSecret, flags),
       {name}},
      {"remove",
       "Remove a secret, and revoke every use of it",
       "anthropic",
       Bind(RemoveSecret, flags),
       {name}},
      {"env",
       "Print the variables that a sandbox's secrets need, for a shell",
       "agent",
       Bind(ShowEnvironment, flags),
       {{"SANDBOX", &flags->sandbox, false}}},
  };
  for (Command& command : commands)
    command.reads_secret = command.name == "add" || command.name == "rotate";
  return {.name = "secret",
          .summary = "Keep keys that a sandbox can use, and can't read",
          .example = "list",
          .subcommands = std::move(commands)};
}

}  // namespace capfence::cli
