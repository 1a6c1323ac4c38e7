// Denials that repeat. After the first few they are only counted, and the count is reported at ever
// longer intervals, so that a flood can't push history out of the log.
#pragma once

#include <capfence/maps.h>

#include <algorithm>
#include <functional>
#include <map>
#include <span>

#include "controller/denials/recent.h"

namespace capfence {

// When something that goes on and on is next reported.
struct Backoff {
  static constexpr BootTime kFirst = kSecond;
  static constexpr BootTime kLongest = 600 * kFirst;

  void Start(BootTime now) {
    interval = std::clamp(2 * interval, kFirst, kLongest);
    due = now + interval;
  }
  BootTime due = 0;
  BootTime interval = 0;
};

class Folds {
 public:
  // Gets a denial whose `count` says how many it stands for.
  using Taker = std::function<void(SandboxId, const RecentDenial&)>;

  explicit Folds(std::span<cf_repeat> entries) : entries_(entries) {}

  // The hooks count this denial's like in that entry from now on.
  void Follow(size_t entry, SandboxId sandbox, const RecentDenial& denial);
  // For a denial by the broker. Returns whether it was only counted.
  bool Fold(SandboxId sandbox, const RecentDenial& denial);

  // Each passes on how many more there have been since it last did. Report does so only for those
  // that are due or that `now_for` picks, and frees those that have ended.
  void Peek(const Taker& take);
  void Report(const std::function<bool(SandboxId)>& now_for, const Taker& take);
  // Frees every entry of the hooks'. Only the count is known of one that an earlier daemon
  // followed.
  void ReleaseAll(const Taker& take, const std::function<void(SandboxId, uint64_t)>& lose);

 private:
  struct Followed {
    SandboxId sandbox = 0;
    RecentDenial denial;
    cf_repeat own{};  // For the broker's.
    cf_repeat* entry = nullptr;
    uint64_t peeked = CF_FOLD_AFTER;
    Backoff backoff;
    bool quiet = true;  // Since it was last due.
  };

  std::span<cf_repeat> entries_;
  std::map<std::string, Followed> followed_;
};

}  // namespace capfence
