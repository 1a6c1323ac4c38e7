// Runs the session's transactions one at a time, and backs off after a failure.
#pragma once

#include "fleet/context.h"

namespace capfence::fleet {

// etcd or the network may refuse a value above this size, and still take a revocation.
inline constexpr size_t kSmallBytes = size_t{32} << 10;
// etcd takes 128 steps in a transaction, which leaves room for two batches of this size.
inline constexpr size_t kBatchSize = 48;

class EtcdLink {
 public:
  EtcdLink(Context& context, std::function<void()> on_failure)
      : context_(context), on_failure_(std::move(on_failure)) {}

  // `then` is called only if etcd answers, which it must within `timeouts` times the usual limit.
  void Run(const Transaction& transaction, std::function<void(const Outcome&)> then,
           int timeouts = 1);

  bool is_busy() const { return busy_; }
  BootTime retry_at() const { return retry_at_; }
  const std::string& error() const { return error_; }  // Empty if the latest one was answered.
  uint64_t failures() const { return failures_; }
  size_t failures_in_a_row() const { return failures_in_a_row_; }

 private:
  void OnFailure(const Error& error, bool was_large);

  Context& context_;
  std::function<void()> on_failure_;
  bool busy_ = false;
  BootTime retry_at_ = 0;
  std::string error_ = "etcd has not answered yet";
  uint64_t failures_ = 0;
  size_t failures_in_a_row_ = 0;
};

}  // namespace capfence::fleet
