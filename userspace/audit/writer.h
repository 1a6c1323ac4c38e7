// Appends lines to the log, rotates it, and removes the files that retention no longer covers.
//
// A crash at any step leaves files from which Open finds the last record that was written whole.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "audit/options.h"
#include "audit/record.h"
#include "base/fd.h"

namespace capfence::audit {

class LogWriter {
 public:
  static Result<LogWriter> Open(const std::string& path, const AuditOptions& options);

  const std::string& path() const { return path_; }
  const Head& written() const { return written_; }
  uint64_t fence_at_open() const { return fence_at_open_; }
  size_t queued_bytes() const { return queue_.size(); }

  void Queue(std::string_view line);
  // What it can't write stays queued.
  Result<> Flush();

 private:
  Result<> FindHead();
  Result<> Reopen();
  Result<> EndAtALine();
  bool IsAsLeft() const;
  Result<> WriteSome(std::string_view& lines);
  Result<> Rotate();

  std::string path_;
  AuditOptions options_;
  Fd file_;
  std::optional<uint64_t> size_;  // Unknown until the file is ready for the next byte.
  Head written_;
  uint64_t fence_at_open_ = 0;
  std::string queue_;
  size_t begun_ = 0;  // How much of the first queued line is in the file.
  bool rotation_failed_ = false;
};

}  // namespace capfence::audit
