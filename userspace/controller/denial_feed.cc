#include "controller/denial_feed.h"

namespace capfence {
namespace {

constexpr size_t kBatchSize = 256;

std::vector<Fact> Naming(const Graph& graph, SandboxId id) {
  const auto found = graph.sandboxes().find(id);
  const bool known = found != graph.sandboxes().end();
  return {{"sandbox", known ? found->second.name : ""},
          {"sandbox_id", id},
          {"group", known ? found->second.group : ""}};
}

Event EventOf(const Graph& graph, const Denial& denial) {
  Event event{"denied", denial.fence, denial.time, Naming(graph, denial.sandbox_id)};
  event.facts.insert(event.facts.end(), {{"pid", uint64_t{denial.pid}},
                                         {"comm", CommandOf(denial)},
                                         {"class", std::string(ClassOf(denial))},
                                         {"object", ObjectOf(denial)},
                                         {"errno", ErrnoOf(denial)},
                                         {"reason", std::string(ReasonOf(denial))},
                                         {"epoch", uint64_t{denial.epoch}}});
  if (denial.capability != 0) {
    event.facts.push_back({"capability", FormatCapabilityId(denial.capability)});
  }
  return event;
}

}  // namespace

bool DenialFeed::Move(const Graph& graph) {
  if (!sink_->Flush()) return false;
  const DenialRing::Batch batch = ring_.Peek(kBatchSize);
  if (batch.end == ring_.Consumed()) return false;
  for (const Denial& denial : batch.denials) sink_->Add(EventOf(graph, denial));
  sink_->Flush();
  ring_.Consume(batch);
  return true;
}

bool DenialFeed::CatchUp(const Graph& graph) {
  const uint64_t end = ring_.Produced();
  while (ring_.Consumed() < end) {
    if (!Move(graph)) return false;
  }
  return true;
}

void DenialFeed::ReportGaps(const Graph& graph, const Mirror& mirror) {
  const uint64_t lost = Observe(mirror.config().lost);
  if (lost == lost_seen_ || !sink_->Flush()) return;
  lost_seen_ = lost;
  for (const auto& [id, sandbox] : graph.sandboxes()) ReportGap(graph, sandbox, mirror.EntryOf(id));
}

void DenialFeed::ReportGap(const Graph& graph, const Sandbox& sandbox, cf_sandbox& entry) {
  const uint64_t lost = Observe(entry.lost);
  if (lost == entry.reported) return;
  Event event{"gap", graph.fence(), BootNow(), Naming(graph, sandbox.id)};
  event.facts.push_back({"count", uint64_t{lost - entry.reported}});
  sink_->Add(event);
  sink_->Flush();
  Publish(entry.reported, lost);
}

}  // namespace capfence
