// The audit log, as the daemon's thread sees it: events go in, and pages of records come out. It
// rotates its files, and removes those that retention no longer covers.
//
// A crash at any step leaves files from which Open finds the last record that was written whole.
#pragma once

#include "audit/forwarder.h"
#include "audit/options.h"
#include "audit/reader.h"
#include "audit/record.h"
#include "base/fd.h"
#include "graph/events.h"

namespace capfence::audit {

class AuditLog : public EventSink {
 public:
  static Result<AuditLog> Open(const std::string& path, const AuditOptions& options = {});

  const std::string& path() const { return path_; }
  const Head& written() const { return written_; }  // The last record that has reached the file.
  bool stuck() const { return stuck_; }

  void Add(const Event& event) override;
  bool Flush() override;  // What it can't write stays queued.
  size_t waiting_bytes() const override { return queue_.size(); }
  uint64_t last_seq() const override { return added_.seq; }
  Fence last_fence() const override { return last_fence_; }

  Result<AuditPage> Read(const AuditQuery& query) const {
    return ReadPage(path_, query, written_.seq);
  }

 private:
  Result<> FindHead();
  Result<> Reopen();
  Result<> DropPartialLine();
  bool IsFileUnchanged() const;
  Result<> WriteSome(std::string_view& lines);
  Result<> Rotate();

  std::string path_;
  AuditOptions options_;
  Fd file_;
  std::optional<uint64_t> size_;  // Unknown until the file is ready for the next byte.
  Head written_;
  Head added_;
  Fence last_fence_ = 0;
  std::string queue_;
  size_t begun_ = 0;  // How much of the first queued line is in the file.
  bool rotation_failed_ = false;
  bool stuck_ = false;
  std::vector<std::unique_ptr<Forwarder>> forwarders_;
};

}  // namespace capfence::audit

namespace capfence {
using audit::AuditLog;
}
