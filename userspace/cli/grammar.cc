#include "cli/grammar.h"

namespace capfence::cli {
namespace {

using Options = std::vector<Option>;

Options operator+(Options first, const Options& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Options Terms(Arguments& into) {
  return {
      {"--except", "SCOPE", &into.terms.except, "Leave this out of what is granted"},
      {"--ttl", "TIME", &into.terms.ttl, "Expire after this long, such as 90s, 10m or 1h30m"},
      {"--no-delegate", "", &into.terms.no_delegate, "Forbid passing it on"},
  };
}

Options Grants(Arguments& into) {
  return Options{
             {"--group", "GROUP", &into.group, "The sandbox's group, for life (default: default)"},
             {"--profile", "NAME", &into.grants.profiles, "Grant a profile of the policy"},
             {"--grant", "CLASS[=SCOPE]", &into.grants.grants, "Grant a capability"},
             {"--ro", "PATH", &into.grants.read_only, "Let it read and run all beneath PATH"},
             {"--rw", "PATH", &into.grants.read_write,
              "The same, and write, but not git hooks and their like"},
             {"--connect", "SCOPE", &into.grants.connect, "Short for --grant net:connect=SCOPE"},
             {"--scratch", "", &into.grants.scratch,
              "Give it a HOME and a TMPDIR that end with it"},
             {"--private-net", "", &into.grants.private_net,
              "Give it a loopback of its own, and the proxy as its way out"},
             {"--no-base", "", &into.grants.no_base,
              "Leave out the system's programs and libraries"},
             {"--tasks", "N", &into.grants.tasks, "Allow at most this many threads"},
             {"--memory", "SIZE", &into.grants.memory,
              "Allow at most this much memory, such as 2G"},
             {"--cpus", "N", &into.grants.cpus, "Allow at most this many CPUs' time, such as 0.5"},
         } +
         Terms(into);
}

Options Launch(Arguments& into) {
  return {
      {"--user", "USER[:GROUP]", &into.launch.user,
       "Run as this name or number (default: the invoking user)"},
      {"--keep-fd", "N", &into.launch.keep_fds, "Hand over this descriptor, besides 0, 1 and 2"},
      {"--env", "NAME[=VALUE]", &into.launch.env, "Pass on this variable, or set it"},
      {"--env-file", "FILE", &into.launch.env_files,
       "Set the variables of this file, one NAME=VALUE on each line"},
      {"--keep-env", "", &into.launch.keep_env, "Pass on every variable, keys included"},
  };
}

Option KeepFilters(Arguments& into) {
  return {"--keep-filters", "", &into.keep_filters,
          "Move sandboxes even if their seccomp filters allow more"};
}

std::vector<Syntax> PolicyCommands(Arguments& into) {
  const Operand file = {"FILE", &into.file};
  const Options publishing = {
      {"--epoch", "N", &into.epoch, "The new epoch's number (default: the next)"},
      {"--if-epoch", "N", &into.if_epoch, "Refuse unless this is the latest epoch"},
      {"--force", "", &into.force,
       "Go on even if sandboxes would go stale, or no command could start"},
      KeepFilters(into),
  };
  return {
      {"check",
       "Check a policy file, with no daemon",
       "policy.toml",
       Command::kPolicyCheck,
       {file}},
      {"diff",
       "Show what a policy file would change, and who would lose what",
       "policy.toml",
       Command::kPolicyDiff,
       {file},
       {{"--epoch", "N", &into.epoch, "Compare with this epoch (default: the latest)"}}},
      {"publish",
       "Publish an epoch for new sandboxes only",
       "policy.toml --force",
       Command::kPolicyPublish,
       {file},
       publishing},
      {"apply",
       "Publish an epoch and move every sandbox to it",
       "policy.toml --if-epoch 41",
       Command::kPolicyApply,
       {file},
       publishing},
      {"list", "List the epochs", "", Command::kPolicyList},
      {"show",
       "Print the policy of an epoch, or of the latest",
       "41",
       Command::kPolicyShow,
       {{"N", &into.epoch, false}}},
  };
}

std::vector<Syntax> SandboxCommands(Arguments& into) {
  const Operand name = {"NAME", &into.sandbox};
  const Operand names = {"NAME", &into.sandboxes, false};
  const Option group = {"--group", "GROUP", &into.group, "Every sandbox of this group, not NAMEs"};
  const Option epoch = {"--epoch", "N", &into.epoch, "Bind to this epoch (default: the latest)"};
  return {
      {"create",
       "Create a sandbox that lives until it is destroyed",
       "agent --connect 127.0.0.1:8080",
       Command::kSandboxCreate,
       {name},
       Options{epoch} + Grants(into)},
      {"list",
       "List the sandboxes",
       "--group canary",
       Command::kSandboxList,
       {},
       {{"--group", "GROUP", &into.group, "Only this group"}}},
      {"show", "Show a sandbox and what it holds", "agent", Command::kSandboxShow, {name}},
      {"destroy",
       "Revoke all that sandboxes hold, and kill their tasks",
       "agent helper",
       Command::kSandboxDestroy,
       {names},
       {group}},
      {"suspend",
       "Deny every capability of sandboxes, killing nothing",
       "--group canary",
       Command::kSandboxSuspend,
       {names},
       {group}},
      {"resume", "End a suspension", "agent", Command::kSandboxResume, {names}, {group}},
      {"rebind",
       "Move sandboxes to a later epoch, in one commit",
       "agent --epoch 42",
       Command::kSandboxRebind,
       {names},
       {group, epoch, KeepFilters(into)}},
      {"vsock",
       "Let a microVM's guest act as a sandbox",
       "vm --cid 3",
       Command::kSandboxVsock,
       {name},
       {{"--cid", "N", &into.cid, "The guest's CID, with vhost-vsock as in QEMU"},
        {"--path", "PATH", &into.file, "The VMM's vsock socket, as in Firecracker"},
        {"--none", "", &into.unbind, "End the binding"},
        {"--user", "USER[:GROUP]", &into.launch.user,
         "Use host files as this one (default: the invoking user)"}}},
  };
}

std::vector<Syntax> CapCommands(Arguments& into) {
  const Operand token = {"TOKEN", &into.capability};
  const Operand id = {"ID", &into.capability};
  const Options delegation = {
      {"--to", "[HOST:]NAME", &into.sandbox, "The sandbox that receives it", true},
      {"--scope", "SCOPE", &into.scopes, "Pass on only this (default: all of it)"},
      {"--remint", "", &into.remint, "First re-mint the token under the receiver's epoch"},
  };
  return {
      {"mint",
       "Give a sandbox a new capability",
       "agent net:connect 10.1.0.0/16:443 --ttl 10m",
       Command::kCapMint,
       {{"NAME", &into.sandbox}, {"CLASS", &into.cls}, {"SCOPE", &into.scopes, false}},
       Terms(into)},
      {"delegate",
       "Pass a capability, or part of it, to a sandbox",
       "- --to helper --scope 10.1.0.5:443 <token.txt",
       Command::kCapDelegate,
       {{"TOKEN|ID", &into.capability}},
       delegation + Terms(into)},
      {"remint",
       "Get a token for a capability under another sandbox's epoch",
       "- --for helper <token.txt",
       Command::kCapRemint,
       {token},
       {{"--for", "[HOST:]NAME", &into.sandbox, "The sandbox that is to receive it", true}}},
      {"revoke",
       "Revoke a capability and all that was delegated from it",
       "cap_5f0c2a9e41d7b386",
       Command::kCapRevoke,
       {id}},
      {"list",
       "List the capabilities of a sandbox, or of all",
       "agent",
       Command::kCapList,
       {{"NAME", &into.sandbox, false}}},
      {"show", "Show a capability and its token", "cap_5f0c2a9e41d7b386", Command::kCapShow, {id}},
      {"tree",
       "Draw who delegated what to whom",
       "--dot | dot -Tsvg >graph.svg",
       Command::kCapTree,
       {},
       {{"--dot", "", &into.dot, "Print it for Graphviz"}}},
      {"verify",
       "Check that a token is authentic and still good",
       "- <token.txt",
       Command::kCapVerify,
       {token}},
  };
}

std::vector<Syntax> KeyCommands(Arguments& into) {
  return {
      {"list", "List the keys that verify tokens", "", Command::kKeyList},
      {"rotate", "Sign with a new key; earlier tokens stay good", "", Command::kKeyRotate},
      {"retire",
       "Stop accepting the tokens that a key signed",
       "1",
       Command::kKeyRetire,
       {{"N", &into.key}}},
  };
}

std::vector<Syntax> FleetCommands(Arguments& into) {
  return {
      {"status", "Show each host's epoch, position and lease", "--json", Command::kFleetStatus},
      {"remove",
       "Forget a host that is gone, and revoke what it delegated",
       "worker-7",
       Command::kFleetRemove,
       {{"HOST", &into.host}}},
  };
}

std::vector<Syntax> FileCommands(Arguments& into) {
  const Operand path = {"PATH", &into.file};
  return {
      {"read",
       "Copy a host file to standard output",
       "/srv/task/input.txt",
       Command::kFileRead,
       {path}},
      {"write",
       "Copy standard input to a host file",
       "/srv/task/result.txt <result.txt",
       Command::kFileWrite,
       {path},
       {{"--append", "", &into.append, "Keep what the file has"}}},
  };
}

std::vector<Syntax> TopCommands(Arguments& into) {
  const Options audit = {
      {"--follow", "", &into.follow, "Keep printing records as they come"},
      {"--sandbox", "NAME", &into.sandbox, "Only this sandbox"},
      {"--group", "GROUP", &into.group, "Only this group"},
      {"--after", "SEQ", &into.after, "Only records after this one"},
      {"--format", "FORMAT", &into.format, "text, json or ocsf (default: text)"},
  };
  const Option name = {"--name", "NAME", &into.sandbox, "Name the sandbox"};
  return {
      {"run",
       "Run a command in a sandbox that ends with it",
       "--rw . --scratch --connect 127.0.0.1:8080 -- bash",
       Command::kRun,
       {},
       Options{name} + Grants(into) + Launch(into)},
      {"exec",
       "Run a command in an existing sandbox",
       "agent --user nobody -- python3 agent.py",
       Command::kExec,
       {{"NAME", &into.sandbox}},
       Launch(into) + Options{{"--enforce-at", "PROGRAM", &into.launch.enforce_at,
                               "Enforce nothing until a jailer executes this"}}},
      {.name = "sandbox",
       .summary = "Create, inspect and end sandboxes",
       .example = "create agent --connect 127.0.0.1:8080",
       .subcommands = SandboxCommands(into)},
      {.name = "cap",
       .summary = "Mint, delegate and revoke capabilities",
       .example = "mint agent net:connect 127.0.0.1:8080",
       .subcommands = CapCommands(into)},
      {.name = "policy",
       .summary = "Check, publish and apply policies",
       .example = "apply policy.toml",
       .subcommands = PolicyCommands(into)},
      {.name = "key",
       .summary = "Rotate the keys that sign tokens",
       .example = "rotate",
       .subcommands = KeyCommands(into)},
      {.name = "fleet",
       .summary = "See the hosts that share epochs and revocations",
       .example = "status",
       .subcommands = FleetCommands(into)},
      {"check",
       "Say what the kernel would answer a sandbox, and why",
       "agent fs:write /srv/notes.txt",
       Command::kCheck,
       {{"NAME", &into.sandbox}, {"CLASS", &into.cls}, {"OBJECT", &into.object, false}}},
      {"audit",
       "Print the audit log",
       "--follow --sandbox agent",
       Command::kAudit,
       {},
       audit,
       {{"verify",
         "Check the log's hash chain, with no daemon",
         "/var/log/capfence",
         Command::kAuditVerify,
         {{"PATH", &into.file, false}}}}},
      {"why",
       "Explain the latest denials, and what would mend each",
       "agent",
       Command::kWhy,
       {{"NAME", &into.sandbox, false}}},
      {"learn",
       "Run a trusted command, and print the profile that it needs",
       "--output build.toml -- make",
       Command::kLearn,
       {},
       Options{name,
               {"--output", "FILE", &into.file, "Write the profile here, not to standard output"},
               {"--as", "NAME", &into.profile, "Name the profile (default: learned)"}} +
           Grants(into) + Launch(into)},
      {.name = "file",
       .summary = "In a microVM, use the host files that it was granted",
       .example = "read /srv/task/input.txt",
       .subcommands = FileCommands(into)},
      {"proxy",
       "In a microVM, offer the host's proxy on 127.0.0.1",
       "--port 3128",
       Command::kProxy,
       {},
       {{"--port", "N", &into.port, "The port (default: 3128)"}}},
      {"metrics", "Print the daemon's metrics, for Prometheus", "", Command::kMetrics},
      {"status", "Show the daemon's epoch, fence and counts", "--json", Command::kStatus},
      {"doctor",
       "Check that this machine can enforce, with no daemon",
       "",
       Command::kDoctor,
       {},
       {{"--pin-dir", "DIR", &into.pin_dir, "The daemon's --pin-dir"}}},
  };
}

}  // namespace

Syntax Grammar(Arguments& into) {
  return {.name = "capfence",
          .summary = "Runs commands in sandboxes whose capabilities the kernel enforces",
          .example = "run --rw . --scratch -- bash",
          .subcommands = TopCommands(into)};
}

}  // namespace capfence::cli
