#include "controller/denial_feed.h"

#include <algorithm>

namespace capfence {
namespace {

constexpr size_t kBatchSize = 256;

RecentDenial WordsFor(const Denial& denial) {
  return {std::string(ClassOf(denial)),
          ObjectOf(denial),
          std::string(denial.reason == CF_ALLOWED ? "" : ReasonOf(denial)),
          ErrnoOf(denial),
          CommandOf(denial),
          denial.capability,
          denial.epoch,
          denial.fence,
          denial.time,
          denial.pid};
}

// As take_turn in bpf/pace.h.
bool TakeTurn(__u64& due, cf_rate rate, BootTime now) {
  const BootTime then = Observe(due);
  if (then <= now + rate.burst) Publish(due, std::max(then, now) + rate.interval);
  return then <= now + rate.burst;
}

void Increment(__u64& count) { std::atomic_ref(count).fetch_add(1); }

}  // namespace

DenialFeed::DenialFeed(DenialRing ring, const Graph& graph, const Mirror& mirror, EventSink& sink)
    : ring_(std::move(ring)), graph_(graph), mirror_(mirror), sink_(sink) {
  const uint64_t since =
      sink_.last_seq() - std::min<uint64_t>(sink_.last_seq(), cursor().seq_before);
  Release(std::min<uint64_t>(since, cursor().count));
}

std::vector<Fact> DenialFeed::Naming(SandboxId id) const {
  const auto found = graph_.sandboxes().find(id);
  const bool known = found != graph_.sandboxes().end();
  std::vector<Fact> facts = {{"sandbox", known ? found->second.name : ""},
                             {"sandbox_id", id},
                             {"group", known ? found->second.group : ""}};
  if (known && found->second.learning) facts.push_back({"mode", "learn"});
  return facts;
}

void DenialFeed::Add(SandboxId id, RecentDenial denial) {
  const bool waived = denial.reason.empty();
  Event event{waived ? "waived" : "denied", denial.fence, denial.time, Naming(id)};
  std::vector<Fact>& facts = event.facts;
  facts.insert(facts.end(), {{"pid", denial.pid},
                             {"comm", denial.comm},
                             {"class", denial.cls},
                             {"object", denial.object}});
  if (!waived) facts.insert(facts.end(), {{"errno", denial.error}, {"reason", denial.reason}});
  facts.push_back({"epoch", denial.epoch});
  if (denial.capability != 0)
    facts.push_back({"capability", FormatCapabilityId(denial.capability)});
  if (!denial.address.empty()) facts.push_back({"address", denial.address});
  sink_.Add(event);

  const auto sandbox = graph_.sandboxes().find(id);
  if (!waived && sandbox != graph_.sandboxes().end())
    recent_.Add(graph_, sandbox->second, std::move(denial));
}

// It counts as lost until it is written, so a crash leaves a gap record and not a silent hole.
void DenialFeed::AddFromBroker(const Sandbox& sandbox, RecentDenial denial) {
  cf_sandbox& entry = mirror_.EntryOf(sandbox.id);
  cf_config& config = mirror_.config();
  if (denial.reason.empty()) {
    Settle() ? Add(sandbox.id, std::move(denial)) : Increment(entry.unobserved);
    sink_.Flush();
    return;
  }
  for (__u64* count : {&entry.denied, &entry.lost, &config.lost}) Increment(*count);
  const cf_rate shared = {config.records.interval / CF_FAMILY_SHARE, config.records.burst};
  if (!Settle() || !TakeTurn(entry.pace.record_due, config.records, denial.time) ||
      (entry.family != 0 &&
       !TakeTurn(mirror_.EntryAt(entry.family).family_pace.record_due, shared, denial.time))) {
    return;
  }
  Add(sandbox.id, std::move(denial));
  sink_.Flush();
  for (__u64* count : {&entry.lost, &config.lost}) std::atomic_ref(*count).fetch_sub(1);
}

bool DenialFeed::Settle() {
  if (!sink_.Flush()) return false;
  Release(cursor().count);
  return true;
}

void DenialFeed::Release(uint64_t written) {
  if (cursor().count == 0) return;
  if (written > 0 && cursor().gap_slot != 0) {
    Publish(mirror_.EntryAt(static_cast<Slot>(cursor().gap_slot)).reported, cursor().gap_lost);
  } else if (written > 0 && cursor().ring_position == ring_.Consumed()) {
    ring_.Consume(ring_.Peek(written));
  }
  Publish(cursor().count, 0);
}

bool DenialFeed::Move() {
  if (!Settle()) return false;
  const DenialRing::Batch batch = ring_.Peek(kBatchSize);
  if (batch.denials.empty()) return false;
  // These denials may be old, and then the log's end no longer shows which commits it has.
  cursor() = {graph_.fence(), 0, sink_.last_seq(), ring_.Consumed()};
  Publish(cursor().count, batch.denials.size());
  for (const Denial& denial : batch.denials) Add(denial.sandbox_id, WordsFor(denial));
  return Settle();
}

bool DenialFeed::CatchUp() {
  const uint64_t end = ring_.Produced();
  while (ring_.Consumed() < end) {
    if (!Move()) return false;
  }
  return true;
}

void DenialFeed::ReportGaps() {
  const uint64_t lost = Observe(mirror_.config().lost);
  if (!Settle() || lost == lost_seen_) return;
  for (const auto& [id, sandbox] : graph_.sandboxes()) {
    if (!ReportGap(id)) return;
  }
  lost_seen_ = lost;
}

bool DenialFeed::ReportGap(SandboxId sandbox) {
  cf_sandbox& entry = mirror_.EntryOf(sandbox);
  const uint64_t lost = Observe(entry.lost);
  if (lost != entry.reported && !Settle()) return false;
  if (lost == entry.reported) return true;
  cursor() = {cursor().logged_fence, 0, sink_.last_seq(), 0, mirror_.SlotOf(sandbox), lost};
  Publish(cursor().count, 1);
  Event event{"gap", graph_.fence(), BootNow(), Naming(sandbox)};
  event.facts.push_back({"count", uint64_t{lost - entry.reported}});
  sink_.Add(event);
  return Settle();
}

}  // namespace capfence
