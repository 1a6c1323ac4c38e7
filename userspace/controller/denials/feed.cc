#include "controller/denials/feed.h"

#include <algorithm>

namespace capfence {
namespace {

constexpr size_t kBatchSize = 256;

RecentDenial Describe(Denial denial, const HostNames& names) {
  if (denial.object.kind == CF_OBJECT_HOST)
    denial.text = names.NameOf(denial.object.endpoint.address[0]);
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

DenialFeed::DenialFeed(DenialRing ring, const State& state, EventSink& sink, Reporter& reporter,
                       const HostNames& host_names)
    : ring_(std::move(ring)),
      graph_(state.graph),
      mirror_(state.mirror),
      sink_(sink),
      reporter_(reporter),
      host_names_(host_names),
      folds_(mirror_.maps().repeats) {
  const uint64_t since =
      sink_.last_seq() - std::min<uint64_t>(sink_.last_seq(), cursor().seq_before);
  Release(std::min<uint64_t>(since, cursor().count));
}

std::vector<Fact> DenialFeed::SandboxFacts(SandboxId id) const {
  const Sandbox* known = graph_.KnownSandbox(id);
  std::vector<Fact> facts = {{"sandbox", known != nullptr ? known->name : ""},
                             {"sandbox_id", id},
                             {"group", known != nullptr ? known->group : ""}};
  if (known != nullptr && known->learning) facts.push_back({"mode", "learn"});
  if (known != nullptr && known->owner != 0) facts.push_back({"owner", known->owner});
  return facts;
}

void DenialFeed::Add(SandboxId id, const RecentDenial& denial, bool folded) {
  const bool waived = denial.reason == CF_ALLOWED;
  Event event{waived ? "waived" : "denied", denial.fence, denial.time, SandboxFacts(id)};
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
  if (const Sandbox* sandbox = graph_.KnownSandbox(id)) recent_.Add(graph_, *sandbox, denial);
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
// and not a silent hole. The feed must have been flushed.
void DenialFeed::AddCountedAsLost(SandboxId id, const RecentDenial& denial, bool folded) {
  if (graph_.sandboxes().contains(id)) {
    cursor() = {cursor().logged_fence,    0, sink_.last_seq(), CF_NEVER, mirror_.SlotOf(id),
                folded ? denial.count : 1};
    AtomicStore(cursor().count, 1);
  }
  Add(id, denial, folded);
  Flush();
}

void DenialFeed::AddFolded(SandboxId id, const RecentDenial& denial) {
  Lose(id, denial.count);
  if (Flush()) AddCountedAsLost(id, denial, true);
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
    Flush() ? Add(sandbox.id, denial) : Increment(entry.unobserved);
    sink_.Flush();
    return;
  }
  Increment(entry.denied);
  if (folds_.Fold(sandbox.id, denial)) return;
  Lose(sandbox.id, 1);
  if (Flush() && IsWithinRates(sandbox, denial.time)) AddCountedAsLost(sandbox.id, denial, false);
}

bool DenialFeed::Flush() {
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
  if (!Flush()) return false;
  const DenialRing::Batch batch = ring_.Peek(kBatchSize, std::min(until, reporter_.fence()));
  if (batch.denials.empty()) return false;
  // These denials may be old, and then the log's end no longer shows which commits it has.
  cursor() = {reporter_.fence(), 0, sink_.last_seq(), ring_.Consumed()};
  AtomicStore(cursor().count, batch.denials.size());
  for (const Denial& denial : batch.denials) {
    const RecentDenial described = Describe(denial, host_names_);
    Add(denial.sandbox_id, described);
    if (denial.repeat != 0) folds_.Follow(denial.repeat - 1, denial.sandbox_id, described);
  }
  return Flush();
}

bool DenialFeed::CatchUp() {
  const uint64_t end = ring_.Produced();
  while (ring_.Consumed() < end) {
    if (!Move()) return false;
  }
  return true;
}

void DenialFeed::ReportCounts(bool forced) {
  if (!Flush()) return;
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
  if (!Flush()) return false;
  const uint64_t lost = AtomicLoad(entry.lost);
  if (lost == entry.reported) return true;
  cursor() = {cursor().logged_fence, 0, sink_.last_seq(), 0, mirror_.SlotOf(sandbox), lost};
  AtomicStore(cursor().count, 1);
  Event event{"gap", reporter_.fence(), BootNow(), SandboxFacts(sandbox)};
  event.facts.push_back({"count", uint64_t{lost - entry.reported}});
  sink_.Add(event);
  return Flush();
}

}  // namespace capfence
