#pragma once

#include <sys/types.h>

#include <string>

#include "base/error.h"
#include "base/fd.h"

namespace capfence {

// A file that holds disk space beside the store, to be given up when access must be taken away and
// the disk is full.
class Reserve {
 public:
  static Result<Reserve> Open(const std::string& path);

  bool IsWhole() const;
  // Fails if the disk has no room for all of it.
  Result<> Fill();
  // Frees a part. False if nothing was left.
  bool Spend();

 private:
  std::string path_;
  Fd file_;
  off_t size_ = 0;
};

}  // namespace capfence
