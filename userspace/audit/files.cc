#include "audit/files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "audit/record.h"
#include "base/text.h"

namespace capfence::audit {
namespace {

constexpr std::string_view kExtension = ".jsonl";
constexpr size_t kSeqDigits = 20;
constexpr size_t kLongestLine = size_t{256} << 20;

// A listing that races with rotations can miss an archive and yet show a later one. The next
// listing can't miss it too.
Result<std::optional<uint64_t>> FirstArchiveAfter(const std::string& log, uint64_t seq) {
  for (std::optional<uint64_t> seen;;) {
    CF_ASSIGN(const std::vector<uint64_t> archives, ListArchives(log));
    const auto first = std::ranges::upper_bound(archives, seq);
    if (first == archives.end()) return std::optional<uint64_t>();
    if (std::exchange(seen, *first) == *first) return seen;
  }
}

}  // namespace

std::string ArchivePath(const std::string& log, uint64_t last_seq) {
  std::string_view stem = log;
  if (stem.ends_with(kExtension)) stem.remove_suffix(kExtension.size());
  return fmt::format("{}-{:0{}}{}", stem, last_seq, kSeqDigits, kExtension);
}

Result<std::vector<uint64_t>> ListArchives(const std::string& log) {
  const std::string folder = log.substr(0, log.rfind('/') + 1);
  std::vector<uint64_t> archives;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder + ".", error), end; entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    const auto seq = ParseUnsigned(name.substr(name.rfind('-') + 1, kSeqDigits));
    if (seq && ArchivePath(log, *seq) == folder + name) archives.push_back(*seq);
  }
  if (error) return MakeSystemFailure(error.value(), "list " + folder);
  std::ranges::sort(archives);
  return archives;
}

Result<LogFile> LogFile::Open(std::string path, std::optional<uint64_t> last_seq) {
  LogFile file;
  file.path_ = std::move(path);
  file.last_seq_ = last_seq;
  file.file_.Reset(open(file.path_.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
  if (!file.exists() && errno != ENOENT) return FailErrno("open {}", file.path_);
  if (struct stat status{}; fstat(file.file_.get(), &status) == 0 && !S_ISREG(status.st_mode)) {
    return Fail(Code::kBadRequest, "{} is not a regular file, so it is no audit log",
                Printable(file.path_));
  }
  return file;
}

// The current file is opened first, so that a rotation can't take it out of sight.
Result<LogFile> LogFile::OpenAfter(const std::string& log, uint64_t seq) {
  CF_ASSIGN(LogFile current, Open(log));
  CF_ASSIGN(const std::optional<uint64_t> archive, FirstArchiveAfter(log, seq));
  if (archive) return Open(ArchivePath(log, *archive), archive);
  return current;
}

uint64_t LogFile::Size() const {
  struct stat status{};
  fstat(file_.get(), &status);
  return static_cast<uint64_t>(status.st_size);
}

Result<uint64_t> LogFile::SizeOfLines() const {
  uint64_t size = Size();
  for (size_t end = std::string::npos; size > 0 && end == std::string::npos;) {
    const uint64_t start = size - std::min<uint64_t>(size, kBlockBytes);
    CF_ASSIGN(const std::string block, ReadAt(start, size - start));
    end = block.rfind('\n');
    size = start + (end + 1);
  }
  return size;
}

Result<std::string> LogFile::ReadAt(uint64_t offset, size_t length) const {
  if (!exists()) return "";
  std::string bytes(length, '\0');
  const ssize_t got = pread(file_.get(), bytes.data(), length, static_cast<off_t>(offset));
  if (got < 0) return FailErrno("read {}", path_);
  bytes.resize(static_cast<size_t>(got));
  return bytes;
}

Result<std::string> LogFile::ReadLines(uint64_t offset, size_t length) const {
  // With the byte before, which tells whether `offset` starts a line.
  const uint64_t start = offset == 0 ? 0 : offset - 1;
  CF_ASSIGN(std::string bytes, ReadAt(start, length + (offset - start)));
  const size_t first = offset == 0 ? 0 : bytes.find('\n') + 1;
  if (offset != 0 && first == 0) return "";
  while (!bytes.empty() && bytes.back() != '\n') {
    CF_ASSIGN(const std::string block, ReadAt(start + bytes.size(), kBlockBytes));
    if (bytes.size() > length + kLongestLine) {
      return Fail(Code::kBadRequest, "{} is no audit log: it has a line of over {} MiB",
                  Printable(path_), kLongestLine >> 20);
    }
    if (block.empty()) bytes.resize(bytes.rfind('\n') + 1);
    bytes += block.substr(0, std::min(block.find('\n'), block.size()) + 1);
  }
  return bytes.substr(first);
}

Result<uint64_t> LogFile::OffsetAfter(uint64_t seq) const {
  uint64_t low = 0;
  for (uint64_t high = Size(); high - low > kBlockBytes;) {
    const uint64_t middle = low + (high - low) / 2;
    std::optional<uint64_t> found;
    for (uint64_t at = middle; !found && at < high; at += kBlockBytes) {
      CF_ASSIGN(const std::string block, ReadLines(at, kBlockBytes));
      for (std::string_view lines = block; !found && !lines.empty();)
        found = SeqOf(TakeLine(lines));
    }
    (found && *found <= seq ? low : high) = middle;
  }
  return low;
}

}  // namespace capfence::audit
