#pragma once

#include <sys/types.h>

#include <string>

#include "base/error.h"
#include "base/fd.h"
#include "base/files.h"

namespace capfence {

// A file that holds disk space beside the store, to be given up when access must be taken away and
// the disk is full.
class Reserve {
 public:
  static Result<Reserve> Open(const std::string& path);

  const std::string& path() const { return path_; }
  bool IsDetached() const { return IdOfFile(path_) != id_; }
  bool IsFull() const;
  // Fails if the disk has no room for all of it. It grows with the store, since the ids of a large
  // subtree are spread over every page.
  Result<> Fill(uint64_t store_bytes);
  // Frees some parts. False if nothing was left.
  bool Spend(size_t parts = 1);

 private:
  std::string path_;
  Fd file_;
  FileId id_;
  off_t size_ = 0;
  off_t wanted_ = 0;
};

// Allocates blocks past the end of SQLite's journal, enough to rewrite the store. Whatever fills
// the disk can take each part that a Reserve frees, but not these. They go when the store is
// closed.
Result<> KeepJournalRoom(const std::string& store_path, uint64_t store_bytes);

}  // namespace capfence
