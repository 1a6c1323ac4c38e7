#include "store/reserve.h"

#include <fcntl.h>

#include <algorithm>

namespace capfence {
namespace {

constexpr off_t kWholeSize = off_t{16} << 20;
constexpr off_t kPartSize = off_t{256} << 10;

}  // namespace

Result<Reserve> Reserve::Open(const std::string& path) {
  Reserve reserve;
  reserve.path_ = path;
  reserve.file_.Reset(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!reserve.file_) return FailErrno("open {}", path);
  reserve.size_ = lseek(reserve.file_.get(), 0, SEEK_END);
  return reserve;
}

bool Reserve::IsWhole() const { return size_ >= kWholeSize; }

Result<> Reserve::Fill() {
  if (IsWhole()) return {};
  const int error = posix_fallocate(file_.get(), 0, kWholeSize);
  size_ = lseek(file_.get(), 0, SEEK_END);
  if (error == 0) return {};
  return MakeSystemFailure(error, fmt::format("keep room for revocations in {}, so only they are "
                                              "accepted until there is",
                                              path_));
}

bool Reserve::Spend() {
  if (size_ <= 0) return false;
  size_ = std::max<off_t>(size_ - kPartSize, 0);
  return ftruncate(file_.get(), size_) == 0;
}

}  // namespace capfence
