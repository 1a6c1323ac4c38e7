#include "controller/denials/feed.h"

#include <algorithm>

namespace capfence {
namespace {

constexpr size_t kBatchSize = 256;

RecentDenial WordsFor(const Denial& denial) {
  return {std::string(ClassOf(denial)),
          ObjectOf(denial),
          denial.reason,
          ErrnoOf(denial),
          CommandOf(denial),
          denial.capability,
          denial.epoch,
          denial.fence,
          denial.time,
          denial.pid,
          denial.object.kind};
}

void Increment(__u64& count) { std::atomic_ref(count).fetch_add(1); }

void ChangeLost(cf_sandbox& sandbox, cf_config& config, int64_t change) {
  for (__u64* lost : {&sandbox.lost, &config.lost}) std::atomic_ref(*lost).fetch_add(change);
}

}  // namespace

DenialFeed::DenialFeed(DenialRing ring, const State& state, EventSink& sink, Reporter& reporter)
    : ring_(std::move(ring)),
      graph_(state.graph),
      mirror_(state.mirror),
      sink_(sink),
      reporter_(reporter),
      folds_(mirror_.maps().repeats) {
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

void DenialFeed::Add(SandboxId id, const RecentDenial& denial, bool folded) {
  const bool waived = denial.reason == CF_ALLOWED;
  Event event{waived ? "waived" : "denied", denial.fence, denial.time, Naming(id)};
  std::vector<Fact>& facts = event.facts;
  facts.insert(facts.end(), {{"pid", denial.pid},
                             {"comm", denial.comm},
                             {"class", denial.cls},
                             {"object", denial.object}});
  if (!waived)
    facts.insert(facts.end(),
                 {{"errno", denial.error}, {"reason", std::string(NameOf(denial.reason))}});
  facts.push_back({"epoch", denial.epoch});
  if (denial.capability != 0)
    facts.push_back({"capability", FormatCapabilityId(denial.capability)});
  if (!denial.address.empty()) facts.push_back({"address", denial.address});
  if (folded) facts.push_back({"count", denial.count});
  sink_.Add(event);
  if (!waived && !folded) AddRecent(id, denial);
}

void DenialFeed::AddRecent(SandboxId id, const RecentDenial& denial) {
  const auto sandbox = graph_.sandboxes().find(id);
  if (sandbox != graph_.sandboxes().end()) recent_.Add(graph_, sandbox->second, denial);
}

RecentDenials& DenialFeed::recent() {
  folds_.Peek(std::bind_front(&DenialFeed::AddRecent, this));
  return recent_;
}

void DenialFeed::Lose(SandboxId id, uint64_t count) {
  if (!graph_.sandboxes().contains(id)) return;
  ChangeLost(mirror_.EntryOf(id), mirror_.config(), static_cast<int64_t>(count));
}

// Those that are in no ring count as lost until they are written, so a crash leaves a gap record
// and not a silent hole. The feed must be settled.
void DenialFeed::AddCountedAsLost(SandboxId id, const RecentDenial& denial, bool folded) {
  if (graph_.sandboxes().contains(id)) {
    cursor() = {cursor().logged_fence,    0, sink_.last_seq(), CF_NEVER, mirror_.SlotOf(id),
                folded ? denial.count : 1};
    AtomicStore(cursor().count, 1);
  }
  Add(id, denial, folded);
  Settle();
}

void DenialFeed::AddFolded(SandboxId id, const RecentDenial& denial) {
  Lose(id, denial.count);
  if (Settle()) AddCountedAsLost(id, denial, true);
}

// The broker's denials count against the same limits as the hooks'.
bool DenialFeed::IsWithinRates(const Sandbox& sandbox, BootTime now) {
  cf_sandbox& entry = mirror_.EntryOf(sandbox.id);
  const cf_rate rate = mirror_.config().records;
  const cf_rate history = cf_history_rate(rate);
  return cf_rate_admit(rate, &entry.rates.record_due, now) &&
         cf_rate_admit(history, &mirror_.AccountOf(sandbox.id).history_due, now) &&
         (entry.family == 0 ||
          (cf_rate_admit(cf_family_rate(rate),
                         &mirror_.EntryAt(entry.family).family_rates.record_due, now) &&
           cf_rate_admit(cf_family_rate(history),
                         &mirror_.maps().accounts[entry.family].family_history_due, now)));
}

void DenialFeed::AddFromBroker(const Sandbox& sandbox, const RecentDenial& denial) {
  cf_sandbox& entry = mirror_.EntryOf(sandbox.id);
  if (denial.reason == CF_ALLOWED) {
    Settle() ? Add(sandbox.id, denial) : Increment(entry.unobserved);
    sink_.Flush();
    return;
  }
  Increment(entry.denied);
  if (folds_.Fold(sandbox.id, denial)) return;
  Lose(sandbox.id, 1);
  if (Settle() && IsWithinRates(sandbox, denial.time)) AddCountedAsLost(sandbox.id, denial, false);
}

bool DenialFeed::Settle() {
  if (!sink_.Flush()) return false;
  Release(cursor().count);
  return true;
}

void DenialFeed::Release(uint64_t written) {
  if (cursor().count == 0) return;
  const auto slot = static_cast<Slot>(cursor().gap_slot);
  if (written > 0 && cursor().ring_position == CF_NEVER) {
    AtomicStore(cursor().count, 0);  // First, so that no crash takes them off twice.
    ChangeLost(mirror_.EntryAt(slot), mirror_.config(), -static_cast<int64_t>(cursor().gap_lost));
    return;
  }
  if (written > 0 && slot != 0) {
    AtomicStore(mirror_.EntryAt(slot).reported, cursor().gap_lost);
  } else if (written > 0 && cursor().ring_position == ring_.Consumed()) {
    ring_.Consume(ring_.Peek(written));
  }
  AtomicStore(cursor().count, 0);
}

bool DenialFeed::Move(Fence until) {
  if (!Settle()) return false;
  const DenialRing::Batch batch = ring_.Peek(kBatchSize, std::min(until, reporter_.fence()));
  if (batch.denials.empty()) return false;
  // These denials may be old, and then the log's end no longer shows which commits it has.
  cursor() = {reporter_.fence(), 0, sink_.last_seq(), ring_.Consumed()};
  AtomicStore(cursor().count, batch.denials.size());
  for (const Denial& denial : batch.denials) {
    const RecentDenial words = WordsFor(denial);
    Add(denial.sandbox_id, words);
    if (denial.repeat != 0) folds_.Follow(denial.repeat - 1, denial.sandbox_id, words);
  }
  return Settle();
}

bool DenialFeed::CatchUp() {
  const uint64_t end = ring_.Produced();
  while (ring_.Consumed() < end) {
    if (!Move()) return false;
  }
  return true;
}

void DenialFeed::ReportCounts(bool forced) {
  if (!Settle()) return;
  recent();
  folds_.Report([&](SandboxId) { return forced; }, std::bind_front(&DenialFeed::AddFolded, this));
  const BootTime now = BootNow();
  std::erase_if(gaps_,
                [&](const auto& gap) { return now >= gap.second.due + gap.second.interval; });
  const uint64_t lost = AtomicLoad(mirror_.config().lost);
  if (lost == lost_seen_) return;
  bool all = true;
  for (const auto& [id, sandbox] : graph_.sandboxes()) {
    cf_sandbox& entry = mirror_.EntryOf(id);
    if (AtomicLoad(entry.lost) == entry.reported) continue;
    Backoff& backoff = gaps_[id];
    const bool due = now >= backoff.due;
    if (due) backoff.Start(now);
    all = (due || forced) && ReportGap(id) && all;
  }
  if (all) lost_seen_ = lost;
}

void DenialFeed::BringLogUpToDate(bool forced) {
  reporter_.ReportLaunches();
  CatchUp();
  ReportCounts(forced);
}

void DenialFeed::ReportEverything() {
  BringLogUpToDate(true);
  folds_.ReleaseAll(std::bind_front(&DenialFeed::AddFolded, this),
                    std::bind_front(&DenialFeed::Lose, this));
  ReportCounts(true);
}

bool DenialFeed::ReportGap(SandboxId sandbox) {
  recent();
  folds_.Report([&](SandboxId id) { return id == sandbox; },
                std::bind_front(&DenialFeed::AddFolded, this));
  cf_sandbox& entry = mirror_.EntryOf(sandbox);
  if (AtomicLoad(entry.lost) == entry.reported) return true;
  if (!Settle()) return false;
  const uint64_t lost = AtomicLoad(entry.lost);
  if (lost == entry.reported) return true;
  cursor() = {cursor().logged_fence, 0, sink_.last_seq(), 0, mirror_.SlotOf(sandbox), lost};
  AtomicStore(cursor().count, 1);
  Event event{"gap", reporter_.fence(), BootNow(), Naming(sandbox)};
  event.facts.push_back({"count", uint64_t{lost - entry.reported}});
  sink_.Add(event);
  return Settle();
}

}  // namespace capfence
