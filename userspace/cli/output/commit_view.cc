#include "cli/output/commit_view.h"

#include "base/text.h"
#include "cli/output/report.h"

namespace capfence::cli {

std::string CommitText(const protocol::Committed& reply) {
  std::string text;
  if (!reply.paused) return text;
  for (const protocol::PausedProcess& process : *reply.paused) {
    text += fmt::format("Paused process {} of {}, which could still write through a mapped file.\n",
                        process.pid, Printable(process.sandbox));
  }
  return text;
}

std::string CommitText(const protocol::FleetCommitted& reply) {
  std::string text = CommitText(static_cast<const protocol::Committed&>(reply));
  if (reply.hosts && !reply.hosts->empty()) {
    text += fmt::format("Committed on {}.\n", Count(reply.hosts->size(), "host", "hosts"));
  }
  if (reply.lapsed && !reply.lapsed->empty()) {
    text += fmt::format("Out of touch, with no lease until it is committed there too: {}.\n",
                        Printable(Join(*reply.lapsed)));
  }
  return text;
}

}  // namespace capfence::cli
