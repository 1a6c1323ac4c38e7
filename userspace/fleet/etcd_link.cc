#include "fleet/etcd_link.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace capfence::fleet {

// A large transaction gets a connection of its own, so that its failure does not end the watches.
void EtcdLink::Run(const Transaction& transaction, std::function<void(const Outcome&)> then,
                   int timeouts) {
  busy_ = true;
  const std::string text = transaction.Text();
  const bool is_large = text.size() > 4 * kSmallBytes;
  Etcd::Reply done = [this, is_large, then = std::move(then)](const Result<Outcome>& outcome) {
    busy_ = false;
    if (outcome) {
      if (std::exchange(failures_in_a_row_, 0) != 0)
        spdlog::info("etcd at {} answers", context_.etcd.url());
      error_.clear();
      then(*outcome);
    } else {
      OnFailure(outcome.error(), is_large);
    }
    context_.wake();
  };
  is_large ? context_.etcd.RunInParallel(text, std::move(done))
           : context_.etcd.Run(text, std::move(done), timeouts);
}

void EtcdLink::OnFailure(const Error& error, bool was_large) {
  constexpr BootTime kBackOff = 20'000'000;
  ++failures_;
  error_ = error.detail;
  if (++failures_in_a_row_ <= context_.options.urls.size()) spdlog::warn("{}", error_);
  retry_at_ = BootNow() + std::min(failures_in_a_row_ * kBackOff, context_.sync_interval() / 2);
  context_.SyncNow();
  // Restoring etcd breaks the connection, and may undo a renewal that no scan has seen.
  if (!was_large) {
    context_.peers.ForgetRevisions();
    context_.ScanInNextSync();
  }
  on_failure_();
}

}  // namespace capfence::fleet
