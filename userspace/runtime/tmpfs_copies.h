// A runtime is not enforced while it fills a tmpfs with what that covers. So it may do so only
// where that is the image's for certain. The image or a volume can send any mount elsewhere, by a
// link.
#pragma once

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/paths.h"

namespace capfence::runtime {

// Give it the mounts in their order.
class TmpfsCopies {
 public:
  explicit TmpfsCopies(std::filesystem::path root) : root_(std::move(root)) {}

  void AddHostMount(const std::string& destination) {
    is_lost_ |= !IsInImage(destination);
    host_mounts_.push_back(destination);
  }
  bool IsSafeAt(const std::string& destination) const {
    return !is_lost_ && IsInImage(destination);
  }

 private:
  bool IsInImage(const std::string& destination) const {
    std::error_code ignored;
    std::filesystem::path at = root_;
    return std::ranges::none_of(std::filesystem::path(destination).relative_path(),
                                [&](const std::filesystem::path& name) {
                                  return std::filesystem::is_symlink(at /= name, ignored);
                                }) &&
           std::ranges::none_of(host_mounts_, [&](const std::string& other) {
             return IsWithin(destination, other) || IsWithin(other, destination);
           });
  }

  std::filesystem::path root_;
  std::vector<std::string> host_mounts_;
  bool is_lost_ = false;
};

}  // namespace capfence::runtime
