#include "audit/log.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include "audit/files.h"
#include "base/checkpoint.h"
#include "base/files.h"
#include "base/problem.h"

namespace capfence::audit {
namespace {

struct Ending {
  Head head;
  uint64_t fence = 0;
};

Result<Ending> EndingOf(const std::string& path) {
  CF_ASSIGN(const LogFile file, LogFile::Open(path));
  const uint64_t size = file.Size();
  Ending ending;
  // A denial can carry an older fence than the commit before it, so the latest fence must come from
  // a record of another kind.
  bool sure = false;
  for (uint64_t span = LogFile::kBlockBytes; !sure; span *= 2) {
    CF_ASSIGN(const std::string tail, file.ReadLines(size - std::min(span, size), span));
    for (std::string_view lines = tail; !lines.empty();) {
      const std::string_view line = TakeLine(lines);
      if (auto head = HeadAt(line)) {
        ending = {std::move(*head), std::max(ending.fence, FenceOf(line))};
        sure = sure || line.find(R"("comm":)") == std::string_view::npos;
      }
    }
    if (span >= size) break;
  }
  return ending;
}

Result<> KeepArchives(const std::string& log, size_t count) {
  CF_ASSIGN(const std::vector<uint64_t> archives, ListArchives(log));
  for (size_t i = 0; i + count < archives.size(); ++i) {
    const std::string path = ArchivePath(log, archives[i]);
    if (unlink(path.c_str()) != 0 && errno != ENOENT) return FailErrno("remove {}", path);
  }
  return {};
}

}  // namespace

Result<AuditLog> AuditLog::Open(const std::string& path, const AuditOptions& options) {
  AuditLog log;
  log.path_ = path;
  log.options_ = options;
  CF_TRY(log.Reopen());
  CF_TRY(log.FindHead());
  const auto forward = [&](const std::string& name, Sink sink) {
    log.forwarders_.push_back(
        std::make_unique<Forwarder>(name, std::move(sink), path, log.written_.seq));
  };
  if (options.journald) forward("journald", SendToJournald);
  if (options.linux_audit) {
    CF_ASSIGN(Sink sink, OpenLinuxAudit());
    forward("linux-audit", std::move(sink));
  }
  return log;
}

// Just after a rotation the current file is empty. Then the number in the archive's name counts,
// rather than its last line, which a power cut can lose.
Result<> AuditLog::FindHead() {
  CF_ASSIGN(Ending ending, EndingOf(path_));
  CF_ASSIGN(const std::vector<uint64_t> archives, ListArchives(path_));
  if (!archives.empty() && archives.back() > ending.head.seq) {
    CF_ASSIGN(ending, EndingOf(ArchivePath(path_, archives.back())));
    ending.head.seq = archives.back();
  }
  added_ = written_ = std::move(ending.head);
  last_fence_ = ending.fence;
  return {};
}

Result<> AuditLog::Reopen() {
  size_.reset();
  begun_ = 0;
  file_.Reset(open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640));
  if (!file_) return FailErrno("open {}", path_);
  return {};
}

// A crash can leave half a line. It is cut off, and the daemon writes that record again.
Result<> AuditLog::DropPartialLine() {
  CF_ASSIGN(const LogFile file, LogFile::Open(path_));
  CF_ASSIGN(const uint64_t whole, file.SizeOfLines());
  if (whole < file.Size() && ftruncate(file_.get(), static_cast<off_t>(whole)) != 0) {
    CF_TRY(WriteAll(file_.get(), path_, fmt::format("{}\n", kTornMark)));
  }
  size_ = file.Size();
  return {};
}

// Someone may have moved, removed or emptied the file, most likely to free a full disk.
bool AuditLog::IsFileUnchanged() const {
  struct stat named{};
  struct stat held{};
  return stat(path_.c_str(), &named) == 0 && fstat(file_.get(), &held) == 0 &&
         named.st_dev == held.st_dev && named.st_ino == held.st_ino &&
         size_ == static_cast<uint64_t>(held.st_size);
}

void AuditLog::Add(const Event& event) {
  last_fence_ = std::max(last_fence_, event.fence);
  boost::json::object record = NewRecord(added_.seq + 1, event.time, event.name, event.fence);
  AddFacts(record, event.facts);
  queue_.append(Seal(record, added_)).push_back('\n');
}

bool AuditLog::Flush() {
  Result<> flushed;
  std::string_view lines = queue_;
  while (flushed && !lines.empty()) flushed = WriteSome(lines);
  queue_.erase(0, queue_.size() - lines.size());
  for (const auto& forwarder : forwarders_) forwarder->Announce(written_.seq);
  const bool was_stuck = std::exchange(stuck_, !flushed);
  if (stuck_ && !was_stuck) spdlog::error("{}; records wait until it can", flushed.error().detail);
  if (was_stuck && !stuck_) spdlog::info("{} can be written again", path_);
  return !stuck_;
}

// Writes no further than the line that fills the file, and takes those that are done off `lines`.
Result<> AuditLog::WriteSome(std::string_view& lines) {
  if (!IsFileUnchanged()) {
    CF_TRY(Reopen());
    CF_TRY(DropPartialLine());
  }
  const bool full = *size_ >= options_.file_bytes;
  if (full && begun_ == 0) {
    const Result<> rotated = Rotate();
    const bool failed_before = std::exchange(rotation_failed_, !rotated);
    if (rotated) return {};
    if (!failed_before) spdlog::error("{}; it grows until it can", rotated.error().detail);
  }
  const size_t last_byte = begun_ + (full ? 0 : options_.file_bytes - *size_ - 1);
  const size_t end = std::min(lines.find('\n', last_byte), lines.size() - 1) + 1;
  Checkpoint("log");
  const ssize_t put = write(file_.get(), lines.data() + begun_, end - begun_);
  if (put < 0) return FailErrno("write {}", path_);
  *size_ += static_cast<size_t>(put);
  begun_ += static_cast<size_t>(put);
  if (const size_t done = lines.rfind('\n', begun_ - 1); put > 0 && done != std::string::npos) {
    const std::string_view whole = lines.substr(0, done);
    written_ = HeadAt(whole.substr(whole.rfind('\n') + 1)).value();
    lines.remove_prefix(done + 1);
    begun_ -= done + 1;
  }
  return {};
}

// The next write makes the new file.
Result<> AuditLog::Rotate() {
  const std::string archive = ArchivePath(path_, written_.seq);
  if (access(archive.c_str(), F_OK) == 0) {
    return Fail(Code::kSystem, "cannot rotate {}: {} exists", path_, archive);
  }
  if (rename(path_.c_str(), archive.c_str()) != 0) return FailErrno("rotate {}", path_);
  Checkpoint("rotated");
  if (const auto kept = KeepArchives(path_, options_.files - 1); !kept) {
    spdlog::warn("{}", kept.error().detail);
  }
  return {};
}

}  // namespace capfence::audit
