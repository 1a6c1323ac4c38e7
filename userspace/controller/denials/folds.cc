#include "controller/denials/folds.h"

#include "kernel/maps.h"

namespace capfence {
namespace {

uint64_t CountIn(cf_repeat& entry) { return AtomicLoad(entry.word) & CF_REPEAT_COUNT_MASK; }

RecentDenial Times(RecentDenial denial, uint64_t count) {
  denial.count = count;
  denial.time = BootNow();
  return denial;
}

// Unless a hook has just counted another.
bool FreeAt(cf_repeat& entry, uint64_t count) {
  __u64 word = (AtomicLoad(entry.word) & ~CF_REPEAT_COUNT_MASK) | count;
  return std::atomic_ref(entry.word).compare_exchange_strong(word, 0);
}

}  // namespace

void Folds::Follow(size_t entry, SandboxId sandbox, const RecentDenial& denial) {
  if (entry >= entries_.size() || entries_[entry].sandbox_id != sandbox ||
      CountIn(entries_[entry]) < CF_FOLD_AFTER) {
    return;
  }
  Followed& followed = followed_[std::to_string(entry)] = {sandbox, denial};
  followed.entry = &entries_[entry];
  followed.backoff.Start(BootNow());
}

bool Folds::Fold(SandboxId sandbox, const RecentDenial& denial) {
  const std::string key =
      fmt::format("{} {} {} {} {} {} {}", sandbox, denial.pid, NameOf(denial.reason), denial.epoch,
                  denial.capability, denial.address, denial.object);
  if (followed_.size() >= size_t{2} * CF_REPEAT_ENTRIES && !followed_.contains(key)) return false;
  const auto [known, is_new] =
      followed_.try_emplace(key, Followed{sandbox, denial, {.reported = CF_FOLD_AFTER}});
  Followed& followed = known->second;
  followed.entry = &followed.own;
  if (followed.own.word < CF_FOLD_AFTER) followed.backoff = {BootNow() + 10 * Backoff::kFirst};
  return ++followed.own.word > CF_FOLD_AFTER;
}

void Folds::Peek(const Taker& take) {
  for (auto& [key, followed] : followed_) {
    const uint64_t count = CountIn(*followed.entry);
    if (count <= followed.peeked) continue;
    take(followed.sandbox, Times(followed.denial, count - std::exchange(followed.peeked, count)));
  }
}

void Folds::Report(const std::function<bool(SandboxId)>& now_for, const Taker& take) {
  const BootTime now = BootNow();
  for (auto next = followed_.begin(); next != followed_.end();) {
    const auto at = next++;
    Followed& followed = at->second;
    const bool due = now >= followed.backoff.due;
    if (!due && !now_for(followed.sandbox)) continue;
    const uint64_t count = CountIn(*followed.entry);
    if (count > followed.entry->reported) {
      const uint64_t more = count - std::exchange(followed.entry->reported, count);
      take(followed.sandbox, Times(followed.denial, more));
      followed.quiet = false;
    }
    if (!due) continue;
    if (std::exchange(followed.quiet, true) && FreeAt(*followed.entry, count)) {
      followed_.erase(at);
    } else {
      followed.backoff.Start(now);
    }
  }
}

void Folds::ReleaseAll(const Taker& take, const std::function<void(SandboxId, uint64_t)>& lose) {
  Report([](SandboxId) { return true; }, take);
  followed_.clear();
  for (cf_repeat& entry : entries_) {
    if (CountIn(entry) < CF_FOLD_AFTER) continue;
    const uint64_t reported = entry.reported;
    const SandboxId sandbox = entry.sandbox_id;
    const uint64_t count = std::atomic_ref(entry.word).exchange(0) & CF_REPEAT_COUNT_MASK;
    if (count > reported) lose(sandbox, count - reported);
  }
}

}  // namespace capfence
