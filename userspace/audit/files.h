// The files of a log: the current one, and archives that are named after their last record.
//
// A log is known by the path of its current file. Any thread or process may read it while the
// daemon appends and rotates.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/fd.h"

namespace capfence::audit {

std::string ArchivePath(const std::string& log, uint64_t last_seq);

// The last record of each archive, oldest first.
Result<std::vector<uint64_t>> ListArchives(const std::string& log);

class LogFile {
 public:
  static constexpr size_t kBlockBytes = 4096;

  // A file that doesn't exist reads as empty.
  static Result<LogFile> Open(std::string path, std::optional<uint64_t> last_seq = std::nullopt);
  // The oldest file that can hold a record later than `seq`.
  static Result<LogFile> OpenAfter(const std::string& log, uint64_t seq);

  bool exists() const { return static_cast<bool>(file_); }
  const std::string& path() const { return path_; }
  const std::optional<uint64_t>& last_seq() const { return last_seq_; }  // Of an archive.

  uint64_t Size() const;
  // The same without an unfinished last line.
  Result<uint64_t> SizeOfLines() const;
  // The lines that start within `length` bytes of `offset`, each whole.
  Result<std::string> ReadLines(uint64_t offset, size_t length) const;
  // An offset shortly before the first record that is later than `seq`.
  Result<uint64_t> OffsetAfter(uint64_t seq) const;

 private:
  Result<std::string> ReadAt(uint64_t offset, size_t length) const;

  std::string path_;
  std::optional<uint64_t> last_seq_;
  Fd file_;
};

}  // namespace capfence::audit
