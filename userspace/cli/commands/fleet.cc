// capfence fleet
#include "protocol/fleet.h"

#include "base/text.h"
#include "cli/commands/root.h"
#include "client/call.h"

namespace capfence::cli {
namespace {

struct FleetFlags {
  std::string host;
};

Result<Report> ShowFleet(const Context& context) {
  CF_ASSIGN(const auto fleet, Call(context.client, protocol::kGetFleet));
  const std::string own =
      ShowFields(fleet.json, {"host", "lease", "epoch", "position", "delegations", "unconfirmed",
                              "etcd", "waiting_for", "problem"});
  const std::string hosts =
      ShowList(fleet.json, "hosts", {"name", "epoch", "position", "lease", "problem"});
  return Report{fleet.json, own + "\n" + hosts};
}

Result<Report> RemoveHost(const Context& context, const FleetFlags& flags) {
  CF_ASSIGN(const auto reply, Call(context.client, protocol::kRemoveHost, {flags.host}));
  return Report{reply.json,
                fmt::format("Removed {} at position {}.\n", Printable(reply.host), reply.position)};
}

}  // namespace

Command FleetCommand() {
  const auto flags = std::make_shared<FleetFlags>();
  std::vector<Command> commands = {
      {"status", "Show each host's epoch, position and lease", "--json", ShowFleet},
      {"remove",
       "Forget a host that is gone, and revoke what it delegated",
       "worker-7",
       Bind(RemoveHost, flags),
       {{"HOST", &flags->host}}},
  };
  return {.name = "fleet",
          .summary = "See the hosts that share epochs and revocations",
          .example = "status",
          .subcommands = std::move(commands)};
}

}  // namespace capfence::cli
