#include "base/text.h"
#include "cli/commands.h"

namespace capfence::cli {

Result<Report> FleetStatus(const Client& client) {
  CF_ASSIGN(const v1::Fleet fleet, Unwrap(client.typed().GetFleet()));
  const boost::json::object& fields = JsonOf(fleet);
  return Report{fields,
                ShowFields(fields, {"host", "lease", "epoch", "position", "delegations",
                                    "unconfirmed", "etcd", "waiting_for", "problem"}) +
                    "\n" +
                    ShowList(fields, "hosts", {"name", "epoch", "position", "lease", "problem"})};
}

Result<Report> RemoveHost(const Client& client, const Arguments& arguments) {
  CF_ASSIGN(const v1::HostRemoval reply, Unwrap(client.typed().RemoveHost(arguments.host)));
  return Report{JsonOf(reply), fmt::format("Removed {} at position {}.\n", Printable(reply.host()),
                                           reply.position())};
}

std::string SpreadText(const v1::Spread& reply) {
  std::string text;
  for (const v1::PausedProcess& process : reply.paused()) {
    text += fmt::format("Paused process {} of {}, which could still write through a mapped file.\n",
                        process.pid(), Printable(process.sandbox()));
  }
  if (!reply.hosts().empty()) {
    text += fmt::format("Committed on {}.\n", Count(reply.hosts().size(), "host", "hosts"));
  }
  if (!reply.lapsed().empty()) {
    text += fmt::format("Out of touch, with no lease until it is committed there too: {}.\n",
                        Printable(Join(reply.lapsed())));
  }
  return text;
}

}  // namespace capfence::cli
