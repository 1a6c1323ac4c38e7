#include "store/reserve.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

namespace capfence {
namespace {

constexpr off_t kStep = off_t{16} << 20;
constexpr off_t kPartSize = off_t{256} << 10;
constexpr off_t kLeastJournalRoom = off_t{4} << 20;

Failure NoRoom(int error, const std::string& path) {
  return MakeSystemFailure(
      error,
      fmt::format("keep room for revocations in {}, so only they are accepted until there is",
                  path));
}

}  // namespace

Result<Reserve> Reserve::Open(const std::string& path) {
  Reserve reserve;
  reserve.path_ = path;
  reserve.file_.Reset(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!reserve.file_) return FailErrno("open {}", path);
  reserve.id_ = IdOfFile(path);
  reserve.size_ = lseek(reserve.file_.get(), 0, SEEK_END);
  return reserve;
}

bool Reserve::IsFull() const { return size_ >= std::max(wanted_, kStep); }

Result<> Reserve::Fill(uint64_t store_bytes) {
  wanted_ = (2 * static_cast<off_t>(store_bytes) / kStep + 1) * kStep;
  if (IsFull()) return {};
  const int error = posix_fallocate(file_.get(), 0, wanted_);
  size_ = lseek(file_.get(), 0, SEEK_END);
  if (error == 0) return {};
  return NoRoom(error, path_);
}

bool Reserve::Spend(size_t parts) {
  if (size_ <= 0) return false;
  size_ = std::max<off_t>(size_ - static_cast<off_t>(parts) * kPartSize, 0);
  return ftruncate(file_.get(), size_) == 0;
}

Result<> KeepJournalRoom(const std::string& store_path, uint64_t store_bytes) {
  const std::string path = store_path + "-wal";
  struct stat journal{};
  if (stat(path.c_str(), &journal) != 0) return {};  // The next write makes it again.
  const off_t end = journal.st_size + std::max(static_cast<off_t>(store_bytes), kLeastJournalRoom);
  if (journal.st_blocks * S_BLKSIZE >= end) return {};
  // SQLite has no lock on this file, so closing it drops none.
  const Fd file(open(path.c_str(), O_WRONLY | O_CLOEXEC));
  if (file && fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, end + kPartSize) == 0) return {};
  if (errno == EOPNOTSUPP) return {};
  return NoRoom(errno, path);
}

}  // namespace capfence
