#include "store/reserve.h"

#include <fcntl.h>

#include <algorithm>

namespace capfence {
namespace {

constexpr off_t kStep = off_t{16} << 20;
constexpr off_t kPartSize = off_t{256} << 10;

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
  return MakeSystemFailure(error, fmt::format("keep room for revocations in {}, so only they are "
                                              "accepted until there is",
                                              path_));
}

bool Reserve::Spend(size_t parts) {
  if (size_ <= 0) return false;
  size_ = std::max<off_t>(size_ - static_cast<off_t>(parts) * kPartSize, 0);
  return ftruncate(file_.get(), size_) == 0;
}

}  // namespace capfence
